// R's objects as the library's values, and back. Everything else goes through `qt_call`.
//
// A vector of length one is a scalar unless it has a `dim`, so the library's arrays always get one.

#define R_NO_REMAP
#include <R_ext/Rdynload.h>
#include <Rinternals.h>
#include <string.h>

#include "quantensor.h"

// Doubles are lent, and other numbers are converted into memory that R frees after the call.
static qt_array lend_array(SEXP object) {
    SEXP dim = Rf_getAttrib(object, R_DimSymbol);
    size_t ndim = Rf_isNull(dim) ? 1 : Rf_length(dim), length = XLENGTH(object);
    size_t *shape = (size_t *)R_alloc(ndim, sizeof(size_t));
    for (size_t k = 0; k < ndim; k++) shape[k] = Rf_isNull(dim) ? length : (size_t)INTEGER(dim)[k];
    if (TYPEOF(object) == REALSXP) return (qt_array){REAL_RO(object), ndim, shape, true};

    const int *whole = TYPEOF(object) == LGLSXP ? LOGICAL_RO(object) : INTEGER_RO(object);
    double *values = (double *)R_alloc(length, sizeof(double));
    for (size_t k = 0; k < length; k++) values[k] = whole[k] == NA_INTEGER ? NA_REAL : whole[k];
    return (qt_array){values, ndim, shape, true};
}

static qt_value lend_word(SEXP word) {
    return (qt_value){.kind = QT_KIND_WORD, .text = Rf_translateCharUTF8(word)};
}

static qt_value lend(SEXP object) {
    R_CheckStack();
    int type = TYPEOF(object);
    bool is_scalar = Rf_xlength(object) == 1 && Rf_isNull(Rf_getAttrib(object, R_DimSymbol));
    if (type == NILSXP) return (qt_value){.kind = QT_KIND_NOTHING};
    if (type == STRSXP && is_scalar) return lend_word(STRING_ELT(object, 0));
    if (type == LGLSXP || type == INTSXP || type == REALSXP) {
        if (!is_scalar) {
            bool are_counts = type == INTSXP;
            return (qt_value){.kind = are_counts ? QT_KIND_COUNTS : QT_KIND_ARRAY, .array = lend_array(object)};
        }
        double number = Rf_asReal(object);
        qt_kind whole = type == LGLSXP ? QT_KIND_FLAG : QT_KIND_COUNT;
        return (qt_value){.kind = type == REALSXP || ISNAN(number) ? QT_KIND_NUMBER : whole, .number = number};
    }
    if (type != VECSXP && type != STRSXP) Rf_error("cannot pass an object of type %s", Rf_type2char(type));

    SEXP names = Rf_getAttrib(object, R_NamesSymbol);
    size_t length = XLENGTH(object);
    qt_value *items = (qt_value *)R_alloc(length, sizeof(qt_value));
    for (size_t k = 0; k < length; k++) {
        items[k] = type == STRSXP ? lend_word(STRING_ELT(object, k)) : lend(VECTOR_ELT(object, k));
        if (!Rf_isNull(names)) items[k].name = Rf_translateCharUTF8(STRING_ELT(names, k));
    }
    return (qt_value){.kind = Rf_isNull(names) ? QT_KIND_LIST : QT_KIND_OBJECT, .items = items, .length = length};
}

static SEXP copy_word(const char *text) { return Rf_ScalarString(Rf_mkCharCE(text, CE_UTF8)); }

static SEXP copy_array(qt_array array) {
    if (array.ndim == 0) return Rf_ScalarReal(array.values[0]);
    SEXP dim = PROTECT(Rf_allocVector(INTSXP, array.ndim));
    for (size_t k = 0; k < array.ndim; k++) INTEGER(dim)[k] = array.shape[k];
    SEXP copy = Rf_allocArray(REALSXP, dim);
    if (XLENGTH(copy)) memcpy(REAL(copy), array.values, XLENGTH(copy) * sizeof(double));
    UNPROTECT(1);
    return copy;
}

static SEXP copy(void *source) {
    const qt_value *value = source;
    switch (value->kind) {
    case QT_KIND_NOTHING: return R_NilValue;
    case QT_KIND_FLAG: return Rf_ScalarLogical(value->number != 0);
    case QT_KIND_COUNT:
        return value->number <= INT_MAX ? Rf_ScalarInteger(value->number) : Rf_ScalarReal(value->number);
    case QT_KIND_NUMBER: return Rf_ScalarReal(value->number);
    case QT_KIND_WORD: return copy_word(value->text);
    case QT_KIND_ARRAY: return copy_array(value->array);
    case QT_KIND_COUNTS: {
        SEXP counts = Rf_coerceVector(PROTECT(copy_array(value->array)), INTSXP);
        UNPROTECT(1);
        return counts;
    }
    default: break;
    }
    bool is_named = value->kind == QT_KIND_OBJECT;
    SEXP list = PROTECT(Rf_allocVector(VECSXP, value->length));
    SEXP names = PROTECT(Rf_allocVector(STRSXP, value->length));
    for (size_t k = 0; k < value->length; k++) {
        SET_VECTOR_ELT(list, k, copy((void *)&value->items[k]));
        if (is_named) SET_STRING_ELT(names, k, Rf_mkCharCE(value->items[k].name, CE_UTF8));
    }
    if (is_named) Rf_setAttrib(list, R_NamesSymbol, names);
    UNPROTECT(2);
    return list;
}

static void check_interrupt(void *unused) { R_CheckUserInterrupt(); }

// R leaves by a long jump on Ctrl-C, which must not cross the library. This catches the jump.
static bool interrupted(void *unused) { return !R_ToplevelExec(check_interrupt, NULL); }

static void release(void *value) { qt_free_value(value); }

// Returns the result, the status and the message.
static SEXP call_routine(SEXP routine, SEXP x, SEXP arguments) {
    qt_array observations = Rf_isNull(x) ? (qt_array){0} : lend_array(x);
    qt_value given = lend(arguments), *result = NULL;
    SEXP outcome = PROTECT(Rf_allocVector(VECSXP, 3));
    qt_status status = qt_call(CHAR(Rf_asChar(routine)), Rf_isNull(x) ? NULL : &observations, &given,
                               interrupted, NULL, true, &result);
    if (result) SET_VECTOR_ELT(outcome, 0, R_ExecWithCleanup(copy, result, release, result));
    SET_VECTOR_ELT(outcome, 1, Rf_ScalarInteger(status));
    SET_VECTOR_ELT(outcome, 2, copy_word(qt_message()));
    UNPROTECT(1);
    return outcome;
}

static SEXP use_lapack(SEXP libraries) {
    size_t count = XLENGTH(libraries);
    const char **paths = (const char **)R_alloc(count, sizeof(char *));
    for (size_t k = 0; k < count; k++) paths[k] = Rf_translateCharUTF8(STRING_ELT(libraries, k));
    if (qt_use_lapack(paths, count) != QT_STATUS_OK) Rf_error("%s", qt_message());
    return R_NilValue;
}

void R_init_quantensor(DllInfo *library) {
    static const R_CallMethodDef routines[] = {
        {"call_routine", (DL_FUNC)&call_routine, 3}, {"use_lapack", (DL_FUNC)&use_lapack, 1}, {NULL, NULL, 0}};
    R_registerRoutines(library, NULL, routines, NULL, NULL);
    R_useDynamicSymbols(library, FALSE);
}
