/* recorder._native.ScreenEncoder: the H.264 encoder of h264/, as a Python type. */
#include "module.h"

#include "h264/h264.h"

typedef struct {
    PyObject_HEAD H264Encoder *encoder;
    bool is_busy; /* It works without the GIL, so a second thread must be kept out. */
} ScreenEncoder;

static PyObject *new_encoder(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static char *names[] = {"size",
                            "qp",
                            "keyframe_qp",
                            "max_bytes",
                            "max_shift",
                            "log2_max_frame_num",
                            "pic_init_qp",
                            "chroma_qp_index_offset",
                            "transform_8x8_mode",
                            NULL};
    H264Settings to;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "(ii)iiiiiiip", names, &to.width, &to.height,
                                     &to.qp, &to.keyframe_qp, &to.max_bytes, &to.max_shift,
                                     &to.log2_max_frame_num, &to.pic_init_qp,
                                     &to.chroma_qp_index_offset, &to.transform_8x8_mode))
        return NULL;
    const char *fault = h264_check(&to);
    if (fault) return PyErr_Format(PyExc_ValueError, "%s", fault);
    ScreenEncoder *self = (ScreenEncoder *)PyType_GenericAlloc(type, 0);
    if (!self || (self->encoder = h264_open(&to))) return (PyObject *)self;
    Py_DECREF((PyObject *)self);
    return PyErr_NoMemory();
}

static void free_encoder(ScreenEncoder *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    if (self->encoder) h264_close(self->encoder);
    PyObject_Free(self);
    Py_DECREF((PyObject *)type);
}

/* Opens the picture, unless it is None. `release` undoes all of it. */
static bool claim(ScreenEncoder *self, View *view, PyObject *array, int flags) {
    *view = (View){0};
    if (array != Py_None && !open_view(view, array, 1, flags)) return false;
    const char *fault = self->is_busy ? "another thread is using the encoder" : NULL;
    if (array != Py_None && !h264_fits(self->encoder, view->image))
        fault = "the picture is not NV12 of the encoder's size";
    if (!fault) return self->is_busy = true;
    PyBuffer_Release(&view->buffer);
    PyErr_SetString(PyExc_ValueError, fault);
    return false;
}

static void release(ScreenEncoder *self, View *view) {
    self->is_busy = false;
    PyBuffer_Release(&view->buffer);
}

static Box *read_boxes(PyObject *tuple, int *count) {
    *count = (int)PyTuple_Size(tuple);
    Box *boxes = PyMem_Calloc((size_t)*count + 1, sizeof *boxes);
    if (!boxes) return (Box *)PyErr_NoMemory();
    for (Box *box = boxes; box < boxes + *count; box++)
        if (!PyArg_Parse(PyTuple_GetItem(tuple, box - boxes), "(iiii)", &box->x, &box->y,
                         &box->width, &box->height)) {
            PyMem_Free(boxes);
            return NULL;
        }
    return boxes;
}

static PyObject *encode(PyObject *object, PyObject *args) {
    ScreenEncoder *self = (ScreenEncoder *)object;
    PyObject *array, *damage;
    H264Input input = {0};
    int keyframe = 0;
    View view;
    if (!PyArg_ParseTuple(args, "OO!dp", &array, &PyTuple_Type, &damage, &input.time, &keyframe))
        return NULL;
    Box *boxes = read_boxes(damage, &input.damage_count);
    PyObject *result = NULL;
    if (boxes && claim(self, &view, array, 0)) {
        input.nv12 = view.image, input.damage = boxes;
        /* With no damage it takes a microsecond, which is less than handing the GIL over. */
        PyThreadState *thread = input.damage_count || keyframe ? PyEval_SaveThread() : NULL;
        H264Output output = h264_encode(self->encoder, input, keyframe);
        if (thread) PyEval_RestoreThread(thread);
        result = Py_BuildValue("y#Oii", output.data, (Py_ssize_t)output.size,
                               output.is_keyframe ? Py_True : Py_False, output.changed,
                               output.unexplained);
        release(self, &view);
    }
    PyMem_Free(boxes);
    return result;
}

static PyObject *reconstruct(PyObject *object, PyObject *array) {
    ScreenEncoder *self = (ScreenEncoder *)object;
    View view;
    if (!claim(self, &view, array, PyBUF_WRITABLE)) return NULL;
    if (view.image.data) h264_reconstruction(self->encoder, view.image);
    release(self, &view);
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"encode", encode, METH_VARARGS,
     "encode(nv12, damage, time, keyframe): a frame, and its counts."},
    {"reconstruct", reconstruct, METH_O, "reconstruct(nv12): fill it with what a decoder shows."},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, new_encoder}, {Py_tp_dealloc, free_encoder}, {Py_tp_methods, methods}, {0, NULL}};

PyType_Spec screen_encoder_spec = {.name = "recorder._native.ScreenEncoder",
                                   .basicsize = sizeof(ScreenEncoder),
                                   .flags = Py_TPFLAGS_DEFAULT,
                                   .slots = slots};
