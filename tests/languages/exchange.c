// The side of C in scripts/compare_languages.py, which gives the arguments.

#include "problem.h"

int main(int count, char **arguments) {
    EXPECT(count == 4);
    make_data();
    const char *name = arguments[2];
    const qt_array *x = strstr(name, "Sparse") || strstr(name, "Tucker") ? &tensor : &table;
    qt_estimator *model;
    if (!strcmp(arguments[1], "write")) {
        OK(qt_new(name, &model));
        OK(qt_set_array(model, "quantile", &levels));
        OK(qt_fit(model, x, &y, NULL, NULL));
        OK(qt_save(model, arguments[3]));
    } else {
        OK(qt_load(arguments[3], &model));
    }
    double predictions[2 * N];
    OK(qt_predict(model, x, NULL, predictions, 2 * N));
    for (int k = 0; k < 2 * N; k++) printf("%.17g ", predictions[k]);
    qt_free(model);
    return 0;
}
