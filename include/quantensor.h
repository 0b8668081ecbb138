#ifndef QUANTENSOR_H
#define QUANTENSOR_H

/* Generated from src/bindings/c. To renew it: UPDATE_HEADER=1 cargo test --features dlopen */

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

// How a call ended. After a failure, `qt_message` says why.
typedef enum qt_status {
  QT_STATUS_OK = 0,
  // The call succeeded, and `qt_message` holds its warnings, one on each line.
  QT_STATUS_WARNING = 1,
  QT_STATUS_INVALID = 2,
  QT_STATUS_OUT_OF_MEMORY = 3,
  // LAPACK is missing or failed.
  QT_STATUS_NUMERICAL = 4,
  // A fault in the library.
  QT_STATUS_INTERNAL = 5,
  // The interrupt asked the call to stop.
  QT_STATUS_CANCELLED = 6,
} qt_status;

// Which member of a `qt_value` holds it.
typedef enum qt_kind {
  QT_KIND_NOTHING = 0,
  // `number` is 0 or 1.
  QT_KIND_FLAG = 1,
  // `number` is whole and not negative.
  QT_KIND_COUNT = 2,
  QT_KIND_NUMBER = 3,
  // `text`, in UTF-8.
  QT_KIND_WORD = 4,
  // `array` has one axis, of whole numbers that are not negative.
  QT_KIND_COUNTS = 5,
  QT_KIND_ARRAY = 6,
  // `items`.
  QT_KIND_LIST = 7,
  // `items`, each with its `name`.
  QT_KIND_OBJECT = 8,
} qt_kind;

// An estimator, with its parameters and its latest fit.
typedef struct qt_estimator qt_estimator;

// An array of doubles. It is read in place, in either order.
typedef struct qt_array {
  const double *values;
  size_t ndim;
  const size_t *shape;
  // True for R's and Fortran's order, and false for C's.
  bool column_major;
} qt_array;

// An argument or a result. Members that its kind does not use are ignored.
typedef struct qt_value {
  enum qt_kind kind;
  // Its name in the object that holds it.
  const char *name;
  double number;
  const char *text;
  struct qt_array array;
  const struct qt_value *items;
  // The number of items.
  size_t length;
} qt_value;

// Asked about every 50 ms during long work, on the calling thread, with the caller's context. It
// returns true to stop the work. It must return, and so must not throw or `longjmp`.
typedef bool (*qt_interrupt)(void *context);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of this thread's latest call. It is valid until the next one.
const char *qt_message(void);

// Takes BLAS and LAPACK from these shared libraries, in place of the one that would be found. It
// has no effect once anything has been fitted.
enum qt_status qt_use_lapack(const char *const *paths, size_t count);

// Runs a routine by name: a fit, a path, an interval or a test. The manual lists them all.
//
// `arguments` is an object, and is copied; `x` is read in place. `x` and `interrupt` may be null.
// Arrays in the result have the order that `column_major` asks for. Free it with `qt_free_value`.
enum qt_status qt_call(const char *routine,
                       const struct qt_array *x,
                       const struct qt_value *arguments,
                       qt_interrupt interrupt,
                       void *context,
                       bool column_major,
                       struct qt_value **result);

// Makes the estimator that has this name in Python, with its defaults. Free it with `qt_free`.
enum qt_status qt_new(const char *name, struct qt_estimator **handle);

// Frees an estimator. A null pointer is allowed.
void qt_free(struct qt_estimator *handle);

// Sets a parameter by its name in Python. Flags are 0 or 1. `qt_fit` checks names and values.
enum qt_status qt_set_number(struct qt_estimator *handle, const char *name, double value);

// Sets a parameter to a word, such as "auto".
enum qt_status qt_set_word(struct qt_estimator *handle, const char *name, const char *value);

// Sets a parameter to a copy of an array: several levels, a grid, ranks or weights. "groups" takes
// a whole number for each row, and folds then keep together the rows that share one.
enum qt_status qt_set_array(struct qt_estimator *handle,
                            const char *name,
                            const struct qt_array *value);

// Adds a split for cross-validation: the rows to fit on and the rows to score on, counting from
// zero. Setting "cv" to a number forgets the splits.
enum qt_status qt_add_split(struct qt_estimator *handle,
                            const size_t *train,
                            size_t train_length,
                            const size_t *test,
                            size_t test_length);

// Lets `interrupt` stop this estimator's fits. A null pointer removes it.
enum qt_status qt_set_interrupt(struct qt_estimator *handle, qt_interrupt interrupt, void *context);

// Fits `x`, whose first axis is the observations. `sample_weight` and `covariates` may be null.
// After a failure the earlier fit, if any, still stands.
enum qt_status qt_fit(struct qt_estimator *handle,
                      const struct qt_array *x,
                      const struct qt_array *y,
                      const struct qt_array *sample_weight,
                      const struct qt_array *covariates);

// Fits a convex estimator at each of `count` values of the parameter `penalty`, each fit starting
// from the last. On success, `fits` receives that many new estimators to free with `qt_free`.
enum qt_status qt_path(const struct qt_estimator *handle,
                       const char *penalty,
                       const double *values,
                       size_t count,
                       const struct qt_array *x,
                       const struct qt_array *y,
                       const struct qt_array *sample_weight,
                       const struct qt_array *covariates,
                       struct qt_estimator **fits);

// Reads a model file from any language into a new, fitted estimator. Free it with `qt_free`.
enum qt_status qt_load(const char *path, struct qt_estimator **handle);

// Writes one prediction for each observation and level, in row-major order. `covariates` may be
// null.
enum qt_status qt_predict(const struct qt_estimator *handle,
                          const struct qt_array *x,
                          const struct qt_array *covariates,
                          double *output,
                          size_t capacity);

// Writes the quantile levels that were fitted. `length`, unless null, receives their number; with
// a null `output`, that is all.
enum qt_status qt_levels(const struct qt_estimator *handle,
                         double *output,
                         size_t capacity,
                         size_t *length);

// Writes an attribute by its name in Python, such as "coef_", in row-major order. A part of a list
// is named as "factors_/0" or "members_/2/weight". `level` counts from zero. `length`, unless
// null, receives the number of values; with a null `output`, that is all.
enum qt_status qt_get(const struct qt_estimator *handle,
                      const char *name,
                      size_t level,
                      double *output,
                      size_t capacity,
                      size_t *length);

// As `qt_get`, for the lengths of the attribute's axes. A number has none, and a list has one.
enum qt_status qt_shape(const struct qt_estimator *handle,
                        const char *name,
                        size_t level,
                        size_t *shape,
                        size_t capacity,
                        size_t *ndim);

// Gives all that the model's file would hold, such as the names and categories of its columns. It
// also serves as the argument "model" of `qt_call`. Free it with `qt_free_value`.
enum qt_status qt_describe(const struct qt_estimator *handle, struct qt_value **document);

// Writes a model file for any language to read. If that fails, any old file is left whole.
enum qt_status qt_save(const struct qt_estimator *handle, const char *path);

// Frees a value that the library gave, with all its items. A null pointer is allowed.
void qt_free_value(struct qt_value *value);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* QUANTENSOR_H */
