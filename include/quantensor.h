#ifndef QUANTENSOR_H
#define QUANTENSOR_H

/* Generated from src/bindings/c.rs. To renew it: UPDATE_HEADER=1 cargo test --features dlopen */

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

// How a call ended. After a failure, `qt_message` says why.
typedef enum qt_status {
  QT_STATUS_OK = 0,
  // `qt_fit` succeeded, and `qt_message` holds its warnings.
  QT_STATUS_WARNING = 1,
  QT_STATUS_INVALID = 2,
  QT_STATUS_OUT_OF_MEMORY = 3,
  // LAPACK is missing or failed.
  QT_STATUS_NUMERICAL = 4,
  // A fault in the library.
  QT_STATUS_INTERNAL = 5,
} qt_status;

// An estimator, with its parameters and its latest fit.
typedef struct qt_estimator qt_estimator;

// An array of doubles that the caller owns. It is read in place, in either order.
typedef struct qt_array {
  const double *values;
  size_t ndim;
  const size_t *shape;
  // True for R's and Fortran's order, and false for C's.
  bool column_major;
} qt_array;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of this thread's latest call. It is valid until the next one.
const char *qt_message(void);

// Makes the estimator that has this name in Python, with its defaults. Free it with `qt_free`.
enum qt_status qt_new(const char *name, struct qt_estimator **handle);

// Frees an estimator. A null pointer is allowed.
void qt_free(struct qt_estimator *handle);

// Sets a parameter by its name in Python. Flags are 0 or 1. `qt_fit` checks names and values.
enum qt_status qt_set_number(struct qt_estimator *handle, const char *name, double value);

// Sets a parameter to a word, such as "auto".
enum qt_status qt_set_word(struct qt_estimator *handle, const char *name, const char *value);

// Sets a parameter to a copy of an array: several levels, a grid, ranks or weights.
enum qt_status qt_set_array(struct qt_estimator *handle,
                            const char *name,
                            const struct qt_array *value);

// Fits `x`, whose first axis is the observations. `sample_weight` and `covariates` may be null.
// After a failure the earlier fit, if any, still stands.
enum qt_status qt_fit(struct qt_estimator *handle,
                      const struct qt_array *x,
                      const struct qt_array *y,
                      const struct qt_array *sample_weight,
                      const struct qt_array *covariates);

// Writes one prediction for each observation and level, in row-major order. `covariates` may be
// null.
enum qt_status qt_predict(const struct qt_estimator *handle,
                          const struct qt_array *x,
                          const struct qt_array *covariates,
                          double *output,
                          size_t capacity);

// Writes an attribute by its name in Python, such as "coef_", in row-major order. `level` counts
// from zero. `length`, unless null, receives the number of values; with a null `output`, that is
// all.
enum qt_status qt_get(const struct qt_estimator *handle,
                      const char *name,
                      size_t level,
                      double *output,
                      size_t capacity,
                      size_t *length);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* QUANTENSOR_H */
