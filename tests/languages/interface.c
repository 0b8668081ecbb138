// The C interface, as a program uses it.

#include "problem.h"

static void shapes_and_given_folds(void) {
    qt_estimator *model;
    size_t rows[N], shape[2], count;
    double found[2];
    for (size_t i = 0; i < N; i++) rows[i] = i;
    OK(qt_new("TuckerRegressor", &model));
    EXPECT(qt_levels(model, found, 2, &count) == QT_STATUS_INVALID);
    OK(qt_set_array(model, "quantile", &levels));
    OK(qt_set_number(model, "ranks", 1));
    OK(qt_add_split(model, rows, 100, rows + 100, 100));
    OK(qt_add_split(model, rows + 100, 100, rows, 100));
    OK(qt_fit(model, &tensor, &y, NULL, NULL));
    OK(qt_levels(model, found, 2, &count));
    EXPECT(count == 2 && found[1] == 0.7);
    OK(qt_shape(model, "factors_/1", 1, shape, 2, &count));
    EXPECT(count == 2 && shape[0] == 2 && shape[1] == 1);
    OK(qt_get(model, "cv_loss_", 0, NULL, 0, &count));
    EXPECT(count == 2);
    EXPECT(qt_get(model, "coef_", 0, found, 2, NULL) == QT_STATUS_INVALID);
    qt_free(model);
}

static void a_path_and_a_test(void) {
    qt_estimator *model, *fits[2];
    double coef[4];
    OK(qt_new("LinearQuantileRegressor", &model));
    OK(qt_path(model, "alpha_l1", (double[]){10, 0}, 2, &table, &y, NULL, NULL, fits));
    OK(qt_get(fits[0], "coef_", 0, coef, 4, NULL));
    EXPECT(coef[0] == 0);
    OK(qt_get(fits[1], "coef_", 0, coef, 4, NULL));
    EXPECT(fabs(coef[0] - 3) < 0.5);

    qt_value *document, *result;
    OK(qt_describe(fits[1], &document));
    qt_value items[] = {*document, {.name = "y", .kind = QT_KIND_ARRAY, .array = y}};
    items[0].name = "model";
    qt_value arguments = {.kind = QT_KIND_OBJECT, .items = items, .length = 2};
    OK(qt_call("coefficient_table", &table, &arguments, NULL, NULL, false, &result));
    // The second row is the first slope's: its estimate, error, interval and p-value.
    const double *row = result->items[1].items[0].array.values + 5;
    EXPECT(fabs(row[0] - coef[0]) < 1e-9 && row[4] < 1e-6);
    qt_free_value(result), qt_free_value(document);
    qt_free(fits[0]), qt_free(fits[1]), qt_free(model);
}

static bool stop(void *calls) { return ++*(int *)calls; }

static void cancellation(void) {
    qt_estimator *model;
    double many[999];
    int calls = 0;
    for (int k = 0; k < 999; k++) many[k] = (k + 1) / 1000.0;
    OK(qt_new("QuadraticRegressorCV", &model));
    OK(qt_set_array(model, "quantile", &(qt_array){many, 1, (size_t[]){999}, false}));
    OK(qt_set_interrupt(model, stop, &calls));
    EXPECT(qt_fit(model, &table, &y, NULL, NULL) == QT_STATUS_CANCELLED && calls > 0);
    qt_free(model);
}

static void mistakes(void) {
    qt_estimator *model;
    OK(qt_new("EnvelopePLSRegressor", &model));
    OK(qt_set_number(model, "quantile", 0.9));
    EXPECT(qt_fit(model, &tensor, &y, NULL, NULL) == QT_STATUS_INVALID);
    EXPECT(strstr(qt_message(), "no parameter called \"quantile\""));
    EXPECT(qt_fit(model, NULL, &y, NULL, NULL) == QT_STATUS_INVALID);
    qt_free(model);
    EXPECT(qt_load("no such model.json", &model) == QT_STATUS_INVALID);
}

int main(void) {
    make_data();
    shapes_and_given_folds();
    a_path_and_a_test();
    cancellation();
    mistakes();
    puts("c: the interface works");
    return 0;
}
