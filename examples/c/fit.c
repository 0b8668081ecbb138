// Fits an upper quantile to 8×6 matrices, and shows what a mistake looks like.
// It prints the coefficients, a prediction, the message, and the seconds of one fit.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "quantensor.h"

enum { N = 300, ROWS = 8, COLUMNS = 6, ENTRIES = ROWS * COLUMNS };

static void check(qt_status status) {
    if (status != QT_STATUS_OK) {
        fprintf(stderr, "%s\n", qt_message());
        exit(1);
    }
}

// Scattered numbers that every language computes alike.
static double scatter(double k) { return fmod(k * k * 31 + k * 17, 1009) / 1009 - 0.5; }

int main(void) {
    static double values[N * ENTRIES], responses[N], predictions[N], coef[ENTRIES];
    for (int k = 0; k < N * ENTRIES; k++) values[k] = scatter(k);
    for (int i = 0; i < N; i++) responses[i] = 3 * values[i * ENTRIES + 1] + scatter(7 * i + 3);
    qt_array x = {values, 3, (size_t[]){N, ROWS, COLUMNS}, false};
    qt_array y = {responses, 1, (size_t[]){N}, false};

    qt_estimator *model;
    check(qt_new("SparseLowRankRegressor", &model));
    check(qt_set_number(model, "quantile", 0.75));
    check(qt_fit(model, &x, &y, NULL, NULL));
    check(qt_get(model, "coef_", 0, coef, ENTRIES, NULL));
    check(qt_predict(model, &x, NULL, predictions, N));
    for (int k = 0; k < ENTRIES; k++) printf("%.17g ", coef[k]);
    printf("%.17g\n", predictions[0]);

    double fastest = INFINITY;
    for (int repeat = 0; repeat < 20; repeat++) {
        clock_t start = clock();
        check(qt_fit(model, &x, &y, NULL, NULL));
        fastest = fmin(fastest, (double)(clock() - start) / CLOCKS_PER_SEC);
    }

    check(qt_set_number(model, "quantile", 75));
    if (qt_fit(model, &x, &y, NULL, NULL) == QT_STATUS_INVALID) puts(qt_message());
    printf("%g\n", fastest);
    qt_free(model);
    return 0;
}
