/* recorder._native: arrays in, the GIL released while pixels move. */
#include "module.h"

static const Kernels *kernels;

int open_view(View *view, PyObject *array, Py_ssize_t element, int flags) {
    Py_buffer *buffer = &view->buffer;
    if (PyObject_GetBuffer(array, buffer, PyBUF_STRIDES | flags) < 0) return 0;
    if (buffer->ndim != 2 || buffer->itemsize != element ||
        (buffer->shape[1] > 1 && buffer->strides[1] != element) || buffer->shape[0] > MAX_SIDE ||
        buffer->shape[1] > MAX_SIDE) {
        PyBuffer_Release(buffer);
        PyErr_Format(PyExc_ValueError,
                     "expected unbroken rows of %zd-byte elements, at most %d a side", element,
                     MAX_SIDE);
        return 0;
    }
    view->image =
        (Image){buffer->buf, buffer->strides[0], (int)buffer->shape[1], (int)buffer->shape[0]};
    return 1;
}

static int open_pair(View *to, PyObject *to_array, Py_ssize_t element, View *from,
                     PyObject *from_array) {
    if (!open_view(to, to_array, element, PyBUF_WRITABLE)) return 0;
    if (open_view(from, from_array, 4, 0)) return 1;
    PyBuffer_Release(&to->buffer);
    return 0;
}

static int close_pair(View *to, View *from, const char *fault) {
    PyBuffer_Release(&to->buffer);
    PyBuffer_Release(&from->buffer);
    if (fault) PyErr_SetString(PyExc_ValueError, fault);
    return !fault;
}

static PyObject *fill_area(PyObject *args, int as_nv12) {
    PyObject *to_array, *from_array;
    View to, from;
    Box area;
    if (!PyArg_ParseTuple(args, "OO(iiii)", &to_array, &from_array, &area.x, &area.y, &area.width,
                          &area.height) ||
        !open_pair(&to, to_array, as_nv12 ? 1 : 4, &from, from_array))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const char *fault = as_nv12 ? image_to_nv12(kernels, to.image, from.image, area)
                                : image_scale(to.image, from.image, area);
    PyEval_RestoreThread(thread);
    return close_pair(&to, &from, fault) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *to_nv12(PyObject *Py_UNUSED(module), PyObject *args) { return fill_area(args, 1); }
static PyObject *scale(PyObject *Py_UNUSED(module), PyObject *args) { return fill_area(args, 0); }

static PyObject *to_rgb(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *to_array, *from_array;
    View to, from;
    if (!PyArg_ParseTuple(args, "OO", &to_array, &from_array) ||
        !open_pair(&to, to_array, 1, &from, from_array))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const char *fault = image_to_rgb(kernels, to.image, from.image);
    PyEval_RestoreThread(thread);
    return close_pair(&to, &from, fault) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *from_rgb(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *to_array, *from_array;
    View to, from;
    if (!PyArg_ParseTuple(args, "OO", &to_array, &from_array) ||
        !open_view(&to, to_array, 4, PyBUF_WRITABLE))
        return NULL;
    if (!open_view(&from, from_array, 1, 0)) {
        PyBuffer_Release(&to.buffer);
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    const char *fault = image_from_rgb(to.image, from.image);
    PyEval_RestoreThread(thread);
    return close_pair(&to, &from, fault) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *list_boxes(const Box *boxes, int count) {
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        Box box = boxes[i];
        PyObject *item = Py_BuildValue("iiii", box.x, box.y, box.width, box.height);
        if (!item || PyList_SetItem(list, i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *update(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *to_array, *from_array;
    View to, from;
    if (!PyArg_ParseTuple(args, "OO", &to_array, &from_array) ||
        !open_pair(&to, to_array, 4, &from, from_array))
        return NULL;
    Box changes[from.image.height / BAND_ROWS + 1];
    int count;
    PyThreadState *thread = PyEval_SaveThread();
    const char *fault = image_update(kernels, to.image, from.image, changes, &count);
    PyEval_RestoreThread(thread);
    return close_pair(&to, &from, fault) ? list_boxes(changes, count) : NULL;
}

static PyObject *differences(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *a_array, *b_array;
    View a, b;
    Noise noise;
    if (!PyArg_ParseTuple(args, "OO(ii)", &a_array, &b_array, &noise.pixel, &noise.mean) ||
        !open_view(&a, a_array, 1, 0))
        return NULL;
    if (!open_view(&b, b_array, 1, 0)) {
        PyBuffer_Release(&a.buffer);
        return NULL;
    }
    Box boxes[MAX_DIFFERENCES];
    int count;
    PyThreadState *thread = PyEval_SaveThread();
    const char *fault = image_differences(a.image, b.image, noise, boxes, &count);
    PyEval_RestoreThread(thread);
    return close_pair(&a, &b, fault) ? list_boxes(boxes, count) : NULL;
}

static PyObject *blend(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *to_array, *over_array;
    View to, over;
    if (!PyArg_ParseTuple(args, "OO", &to_array, &over_array) ||
        !open_pair(&to, to_array, 4, &over, over_array))
        return NULL;
    const char *fault = image_blend(to.image, over.image);
    return close_pair(&to, &over, fault) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *copy(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer to, from;
    if (!PyArg_ParseTuple(args, "w*y*", &to, &from)) return NULL;
    int fits = to.len == from.len;
    if (fits) {
        PyThreadState *thread = PyEval_SaveThread();
        kernels->copy(to.buf, from.buf, (size_t)from.len);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&to);
    PyBuffer_Release(&from);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "the buffers differ in size");
}

static PyMethodDef methods[] = {
    {"to_nv12", to_nv12, METH_VARARGS, "to_nv12(nv12, bgrx, area): convert one rectangle."},
    {"to_rgb", to_rgb, METH_VARARGS, "to_rgb(rgb, bgrx): convert to rows of RGB bytes."},
    {"from_rgb", from_rgb, METH_VARARGS, "from_rgb(bgrx, packed): from grey, RGB or RGBA bytes."},
    {"scale", scale, METH_VARARGS, "scale(to, source, area): fill one rectangle of `to`."},
    {"update", update, METH_VARARGS, "update(to, source): copy what differs, and list it."},
    {"differences", differences, METH_VARARGS,
     "differences(a, b, noise): where two decoded planes clearly differ."},
    {"blend", blend, METH_VARARGS, "blend(to, over): draw a small picture that has alpha."},
    {"copy", copy, METH_VARARGS, "copy(to, source): copy with wide reads."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "recorder._native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    kernels = best_kernels();
    PyObject *module = PyModule_Create(&definition);
    PyObject *encoder = module ? PyType_FromSpec(&screen_encoder_spec) : NULL;
    if (!encoder || PyModule_AddStringConstant(module, "KERNELS", kernels->name) < 0 ||
        PyModule_AddObjectRef(module, "ScreenEncoder", encoder) < 0)
        Py_CLEAR(module);
    Py_XDECREF(encoder);
    return module;
}
