// The few lines that let R call the C library. R's arrays are read in place, in their own order.

#include <Rinternals.h>

#include "quantensor.h"

static qt_array view(SEXP array) {
    SEXP dim = Rf_getAttrib(array, R_DimSymbol);
    size_t ndim = Rf_isNull(dim) ? 1 : Rf_length(dim);
    size_t *shape = (size_t *)R_alloc(ndim, sizeof(size_t));
    for (size_t k = 0; k < ndim; k++) shape[k] = Rf_isNull(dim) ? XLENGTH(array) : INTEGER(dim)[k];
    return (qt_array){REAL(array), ndim, shape, true};
}

// Returns the coefficient in row-major order, and then the intercept.
SEXP fit_tensor(SEXP estimator, SEXP x, SEXP y, SEXP quantile) {
    qt_array observations = view(x), responses = view(y);
    size_t entries = XLENGTH(x) / XLENGTH(y);
    SEXP result = PROTECT(Rf_allocVector(REALSXP, entries + 1));
    qt_estimator *model = NULL;
    qt_status status = qt_new(CHAR(Rf_asChar(estimator)), &model);
    if (!status) status = qt_set_number(model, "quantile", Rf_asReal(quantile));
    if (!status) status = qt_fit(model, &observations, &responses, NULL, NULL);
    if (!status) status = qt_get(model, "coef_", 0, REAL(result), entries, NULL);
    if (!status) status = qt_get(model, "intercept_", 0, REAL(result) + entries, 1, NULL);
    qt_free(model);
    UNPROTECT(1);
    if (status) Rf_error("%s", qt_message());
    return result;
}
