/* What the files that speak to Python share. */
#ifndef RECORDER_MODULE_H
#define RECORDER_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "image/image.h"

typedef struct {
    Py_buffer buffer;
    Image image;
} View;

/* Returns 0, with an exception set, unless the array has rows of elements of that many bytes. */
int open_view(View *view, PyObject *array, Py_ssize_t element, int flags);

extern PyType_Spec screen_encoder_spec;

#endif
