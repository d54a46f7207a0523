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

/* The arguments of an operation on two pictures, from `begin` to `end`. */
typedef struct {
    View to, from;
    Box area; /* or other numbers that follow the arrays */
    PyThreadState *thread;
} Call;

/* Parses two arrays with elements of those sizes, and then what `format` has of four numbers. It
 * releases the GIL. `flags` says whether the first is written to. Returns 0 with an exception set.
 */
static int begin(Call *call, PyObject *args, const char *format, int to_element, int flags,
                 int from_element) {
    PyObject *to, *from;
    Box *area = &call->area;
    if (!PyArg_ParseTuple(args, format, &to, &from, &area->x, &area->y, &area->width,
                          &area->height) ||
        !open_view(&call->to, to, to_element, flags))
        return 0;
    if (!open_view(&call->from, from, from_element, 0)) {
        PyBuffer_Release(&call->to.buffer);
        return 0;
    }
    call->thread = PyEval_SaveThread();
    return 1;
}

/* Returns None, or NULL with an exception set if there is a fault. */
static PyObject *end(Call *call, const char *fault) {
    PyEval_RestoreThread(call->thread);
    PyBuffer_Release(&call->to.buffer);
    PyBuffer_Release(&call->from.buffer);
    return fault ? PyErr_Format(PyExc_ValueError, "%s", fault) : Py_NewRef(Py_None);
}

/* Like `end`, but it returns a list of the boxes. */
static PyObject *end_with_boxes(Call *call, const char *fault, const Box *boxes, int count) {
    PyObject *list = end(call, fault);
    if (!list) return NULL;
    Py_DECREF(list);
    list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        Box box = boxes[i];
        PyObject *item = Py_BuildValue("iiii", box.x, box.y, box.width, box.height);
        if (!item || PyList_SetItem(list, i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *to_nv12(PyObject *Py_UNUSED(module), PyObject *args) {
    Call call;
    if (!begin(&call, args, "OO(iiii)", 1, PyBUF_WRITABLE, 4)) return NULL;
    return end(&call, image_to_nv12(kernels, call.to.image, call.from.image, call.area));
}

static PyObject *scale(PyObject *Py_UNUSED(module), PyObject *args) {
    Call call;
    if (!begin(&call, args, "OO(iiii)", 4, PyBUF_WRITABLE, 4)) return NULL;
    return end(&call, image_scale(call.to.image, call.from.image, call.area));
}

static PyObject *to_rgb(PyObject *Py_UNUSED(module), PyObject *args) {
    Call call;
    if (!begin(&call, args, "OO", 1, PyBUF_WRITABLE, 4)) return NULL;
    return end(&call, image_to_rgb(kernels, call.to.image, call.from.image));
}

static PyObject *from_rgb(PyObject *Py_UNUSED(module), PyObject *args) {
    Call call;
    if (!begin(&call, args, "OO", 4, PyBUF_WRITABLE, 1)) return NULL;
    return end(&call, image_from_rgb(call.to.image, call.from.image));
}

static PyObject *blend(PyObject *Py_UNUSED(module), PyObject *args) {
    Call call;
    if (!begin(&call, args, "OO", 4, PyBUF_WRITABLE, 4)) return NULL;
    return end(&call, image_blend(call.to.image, call.from.image));
}

static PyObject *update(PyObject *Py_UNUSED(module), PyObject *args) {
    Call call;
    if (!begin(&call, args, "OO", 4, PyBUF_WRITABLE, 4)) return NULL;
    Box changes[call.from.image.height / BAND_ROWS + 1];
    int count = 0;
    const char *fault = image_update(kernels, call.to.image, call.from.image, changes, &count);
    return end_with_boxes(&call, fault, changes, count);
}

static PyObject *differences(PyObject *Py_UNUSED(module), PyObject *args) {
    Call call;
    if (!begin(&call, args, "OO(ii)", 1, 0, 1)) return NULL;
    Noise noise = {.pixel = call.area.x, .mean = call.area.y};
    Box boxes[MAX_DIFFERENCES];
    int count = 0;
    const char *fault = image_differences(call.to.image, call.from.image, noise, boxes, &count);
    return end_with_boxes(&call, fault, boxes, count);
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
