// The data of the C tests: 200 rows of 4 columns, or of 2×2 matrices.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "quantensor.h"

#define EXPECT(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, qt_message()), exit(1)
#define OK(call) EXPECT((call) == QT_STATUS_OK)

enum { N = 200 };
static double values[4 * N], responses[N];
static const qt_array table = {values, 2, (size_t[]){N, 4}, false};
static const qt_array tensor = {values, 3, (size_t[]){N, 2, 2}, false};
static const qt_array y = {responses, 1, (size_t[]){N}, false};
static const qt_array levels = {(double[]){0.3, 0.7}, 1, (size_t[]){2}, false};

static double scatter(double k) { return fmod(k * k * 31 + k * 17, 1009) / 1009 - 0.5; }

static void make_data(void) {
    for (int k = 0; k < 4 * N; k++) values[k] = scatter(k);
    for (int i = 0; i < N; i++)
        responses[i] = 3 * values[4 * i] + 4 * values[4 * i + 1] * values[4 * i + 2] + scatter(7 * i + 3);
}
