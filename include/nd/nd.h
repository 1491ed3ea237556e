/* nd for C99, and for any language that can call C. Link libnd_c. docs/c.md is the guide.
 *
 * A call that can fail returns a status. It then sets the handles that it would have made to null,
 * and `nd_last_error` says why. No exception leaves a call, and a null handle is an error.
 *
 * A struct of options starts with its own size, so that later releases can add to its end. Zero is
 * the default of every field, and a null pointer stands for all defaults:
 *
 *     nd_workspace_options options = {.struct_size = sizeof options, .memory_limit = 1 << 20};
 */
#ifndef ND_ND_H
#define ND_ND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ND_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Errors -------------------------------------------------------------------------------------- */

typedef int32_t nd_status;
enum {
    ND_OK,
    ND_ERROR, /* any bad input that has no status of its own */
    ND_ERROR_OUT_OF_MEMORY,
    ND_ERROR_WORKSPACE, /* a misused workspace or scope, or a failed assertion */
    ND_ERROR_STALE_ARRAY,
    ND_ERROR_NO_SUCH_WORKSPACE,
    ND_ERROR_WORKSPACE_FULL
};

/* The message of this thread's last call that failed, or "". It lasts until the next one fails. */
ND_C_API const char* nd_last_error(void);

/* Such as "0.1.0". */
ND_C_API const char* nd_version(void);

/* The most threads that one op may use, for the whole process. */
ND_C_API nd_status nd_set_num_threads(int32_t count);

/* Arrays -------------------------------------------------------------------------------------- */

typedef int32_t nd_dtype;
enum {
    ND_BOOL,
    ND_UINT8,
    ND_INT8,
    ND_INT16,
    ND_INT32,
    ND_INT64,
    ND_FLOAT16,
    ND_BFLOAT16,
    ND_FLOAT32,
    ND_FLOAT64,
    ND_UINT16,
    ND_UINT32,
    ND_UINT64,
    ND_COMPLEX64,
    ND_COMPLEX128
};

/* The host, or 1 plus the number of a GPU. */
typedef int32_t nd_device;
#define ND_CPU 0
#define ND_CUDA(index) (1 + (index))

#define ND_MAX_RANK 8

/* A handle to an array. Release each one that a call gives you, on any thread, also when its array
 * has gone stale. */
typedef struct nd_array nd_array;

/* Null is allowed here and in the other calls that release. */
ND_C_API void nd_array_release(nd_array* array);

/* A copy of row-major elements, in the current workspace. */
ND_C_API nd_status nd_array_from_data(const void* data, nd_dtype dtype, const int64_t* shape,
                                      size_t rank, nd_array** result);

typedef struct nd_wrap_options {
    size_t struct_size;
    const int64_t* strides; /* in elements, one for each axis; row-major by default */
    bool read_only;
    void (*release)(void* context); /* called when the last view goes, unless the call fails */
    void* context;
} nd_wrap_options;

/* An array on your memory, without a copy. */
ND_C_API nd_status nd_array_wrap(void* data, nd_dtype dtype, const int64_t* shape, size_t rank,
                                 const nd_wrap_options* options, nd_array** result);

typedef struct nd_array_info {
    size_t struct_size; /* set this before the call */
    size_t rank;
    int64_t shape[ND_MAX_RANK];
    int64_t strides[ND_MAX_RANK]; /* in elements */
    int64_t size;
    nd_dtype dtype;
    nd_device device;
    bool requires_grad;
    bool is_in_scope; /* false once it is stale */
} nd_array_info;

ND_C_API nd_status nd_array_describe(const nd_array* array, nd_array_info* info);

/* Copies the elements out in row-major order, from any device. `count` must be their number, and
 * `dtype` their own. */
ND_C_API nd_status nd_array_read(const nd_array* array, void* data, nd_dtype dtype, size_t count);

/* A copy on the heap, which outlives the scope. An array that is in no workspace is not copied. */
ND_C_API nd_status nd_array_detach(const nd_array* array, nd_array** result);

/* From <dlpack/dlpack.h>. A lent tensor stays valid until its deleter is called, even after its
 * scope has closed. nd calls the deleter of one that it has taken, unless the call fails. */
struct DLManagedTensor;
struct DLManagedTensorVersioned;
ND_C_API nd_status nd_array_to_dlpack(const nd_array* array, struct DLManagedTensor** result);
ND_C_API nd_status nd_array_to_dlpack_versioned(const nd_array* array,
                                                struct DLManagedTensorVersioned** result);
ND_C_API nd_status nd_array_from_dlpack(struct DLManagedTensor* tensor, nd_array** result);
ND_C_API nd_status nd_array_from_dlpack_versioned(struct DLManagedTensorVersioned* tensor,
                                                  nd_array** result);

/* An npy file. */
ND_C_API nd_status nd_array_load(const char* path, nd_array** result);
ND_C_API nd_status nd_array_save(const nd_array* array, const char* path);

/* Ops ----------------------------------------------------------------------------------------- */

/* A stream of random numbers, for the ops whose names start with "Generator.". */
typedef struct nd_generator nd_generator;
ND_C_API nd_status nd_generator_create(uint64_t seed, nd_generator** result);
ND_C_API void nd_generator_release(nd_generator* generator);

typedef int32_t nd_kind;
enum {
    ND_KIND_NONE,
    ND_KIND_ARRAY,
    ND_KIND_ARRAYS,
    ND_KIND_BOOL,
    ND_KIND_INT,
    ND_KIND_INTS,
    ND_KIND_FLOAT,
    ND_KIND_COMPLEX,
    ND_KIND_STRING,
    ND_KIND_DTYPE,
    ND_KIND_DEVICE,
    ND_KIND_GENERATOR
};

/* One argument of an op. The functions below show which fields each kind uses. */
typedef struct nd_arg {
    const char* name; /* null for one that goes by its position */
    nd_kind kind;
    const void* pointer;
    int64_t integer;
    double real;
    double imag;
} nd_arg;

static inline nd_arg nd_arg_of(nd_kind kind, const void* pointer, int64_t integer) {
    const nd_arg arg = {NULL, kind, pointer, integer, 0, 0};
    return arg;
}
static inline nd_arg nd_arg_complex(double real, double imag) {
    const nd_arg arg = {NULL, ND_KIND_COMPLEX, NULL, 0, real, imag};
    return arg;
}
static inline nd_arg nd_arg_float(double value) {
    const nd_arg arg = {NULL, ND_KIND_FLOAT, NULL, 0, value, 0};
    return arg;
}

/* clang-format off */
static inline nd_arg nd_arg_none(void) { return nd_arg_of(ND_KIND_NONE, NULL, 0); }
static inline nd_arg nd_arg_array(const nd_array* array) { return nd_arg_of(ND_KIND_ARRAY, array, 0); }
static inline nd_arg nd_arg_arrays(nd_array* const* arrays, int64_t count) { return nd_arg_of(ND_KIND_ARRAYS, (const void*)arrays, count); }
static inline nd_arg nd_arg_bool(bool value) { return nd_arg_of(ND_KIND_BOOL, NULL, value); }
static inline nd_arg nd_arg_int(int64_t value) { return nd_arg_of(ND_KIND_INT, NULL, value); }
static inline nd_arg nd_arg_ints(const int64_t* values, int64_t count) { return nd_arg_of(ND_KIND_INTS, values, count); }
static inline nd_arg nd_arg_string(const char* text) { return nd_arg_of(ND_KIND_STRING, text, 0); }
static inline nd_arg nd_arg_dtype(nd_dtype dtype) { return nd_arg_of(ND_KIND_DTYPE, NULL, dtype); }
static inline nd_arg nd_arg_device(nd_device device) { return nd_arg_of(ND_KIND_DEVICE, NULL, device); }
static inline nd_arg nd_arg_generator(nd_generator* generator) { return nd_arg_of(ND_KIND_GENERATOR, generator, 0); }
static inline nd_arg nd_named(const char* name, nd_arg arg) { arg.name = name; return arg; }
/* clang-format on */

/* Runs an op, such as "add" or "linalg.svd". Names and parameters are those of the Python array API
 * standard. `result_count` must be the number of arrays that it gives. For a parameter such as
 * `*arrays`, give one list. */
ND_C_API nd_status nd_call(const char* op, const nd_arg* args, size_t arg_count, nd_array** results,
                           size_t result_count);

/* The same for one result: ND_CALL(&y, "sum", nd_arg_array(x), nd_named("axis", nd_arg_int(0))) */
#define ND_CALL(result, op, ...)               \
    nd_call(op, (const nd_arg[]){__VA_ARGS__}, \
            sizeof((const nd_arg[]){__VA_ARGS__}) / sizeof(nd_arg), result, 1)

/* For an op on one array, and on two. */
ND_C_API nd_status nd_call1(const char* op, const nd_array* x, nd_array** result);
ND_C_API nd_status nd_call2(const char* op, const nd_array* a, const nd_array* b,
                            nd_array** result);

/* The ops, in the order of their names. The texts last for good, and a null pointer skips one. A
 * signature reads as Python's, such as "x, /, *, axis=None, keepdims=False". */
ND_C_API nd_status nd_op_count(size_t* count);
ND_C_API nd_status nd_op_describe(size_t index, const char** name, const char** signature,
                                  const char** summary);

/* Scopes -------------------------------------------------------------------------------------- */

/* An open scope of one thread. It is never 0. */
typedef uint64_t nd_scope;

/* Closes the thread's innermost scope. For any other, it fails and closes none. */
ND_C_API nd_status nd_scope_close(nd_scope scope);

/* clang-format off */
enum { ND_ALLOCATION_OVERALLOCATE = 1, ND_ALLOCATION_STRICT };
enum { ND_LEARNING_FIRST_LOOP = 1, ND_LEARNING_OVER_TIME, ND_LEARNING_NONE, ND_LEARNING_PLANNED };
enum { ND_SPILL_EXTERNAL = 1, ND_SPILL_REALLOCATE, ND_SPILL_FAIL };
enum { ND_RESET_BLOCK_LEFT = 1, ND_RESET_END_OF_BUFFER_REACHED };
enum { ND_MIRRORING_FULL = 1, ND_MIRRORING_HOST_ONLY };
enum { ND_LOCATION_RAM = 1, ND_LOCATION_MMAP };
enum { ND_ESCAPE_THROW = 1, ND_ESCAPE_DETACH };
/* clang-format on */

/* The fields of C++'s WorkspaceConfiguration, which docs/workspaces.md explains. By default a
 * workspace is planned, strict and reallocates. With another way to learn, it overallocates and
 * spills externally. */
typedef struct nd_workspace_options {
    size_t struct_size;
    size_t initial_size;
    size_t min_size;
    size_t max_size;
    size_t memory_limit;
    double overallocation_limit; /* 0 stands for 0.3; for no headroom, be strict */
    size_t alignment;
    const char* temp_file_path;
    int32_t cycles_before_initialization;
    int32_t policy_allocation;
    int32_t policy_learning;
    int32_t policy_spill;
    int32_t policy_reset;
    int32_t policy_mirroring;
    int32_t policy_location;
    int32_t policy_escape;
} nd_workspace_options;

/* Enters this thread's workspace `id`, and creates it if it is missing. Null options accept an
 * existing one as it is. The error of a stale array names the file and the line. */
ND_C_API nd_status nd_workspace_enter_at(const char* id, const nd_workspace_options* options,
                                         const char* file, uint32_t line, nd_scope* scope);
#define nd_workspace_enter(id, options, scope) \
    nd_workspace_enter_at(id, options, __FILE__, __LINE__, scope)

/* New arrays go to the heap until the scope closes. */
ND_C_API nd_status nd_scope_out_of_workspaces(nd_scope* scope);

/* Fails with "<message> - Open/active workspaces: [A, B]" if this thread has any open. */
ND_C_API nd_status nd_assert_no_workspaces_open(const char* message);

typedef struct nd_workspace_stats {
    size_t struct_size; /* set this before the call */
    size_t capacity;
    size_t offset;
    size_t spilled_bytes;
    size_t live_bytes;
    size_t peak_live_bytes;
    uint64_t cycles;
    uint64_t system_allocations;
} nd_workspace_stats;

ND_C_API nd_status nd_workspace_get_stats(const char* id, nd_workspace_stats* stats);

/* For a closed workspace of this thread: ends its learning now, gives its memory back, or ends it.
 */
ND_C_API nd_status nd_workspace_initialize(const char* id);
ND_C_API nd_status nd_workspace_trim(const char* id);
ND_C_API nd_status nd_workspace_destroy(const char* id);

/* Gradients ----------------------------------------------------------------------------------- */

ND_C_API nd_status nd_set_requires_grad(const nd_array* array, bool required);

/* Adds to the gradient of each array that collects one. `gradient` is null if `y` is one number. */
ND_C_API nd_status nd_backward(const nd_array* y, const nd_array* gradient);

/* What the array has collected. Later passes update it in place. */
ND_C_API nd_status nd_grad(const nd_array* array, nd_array** result);
ND_C_API nd_status nd_zero_grad(const nd_array* array);

/* Ops record no gradients until the scope closes. */
ND_C_API nd_status nd_no_grad(nd_scope* scope);

/* Models -------------------------------------------------------------------------------------- */

/* An ONNX model. Any number of threads may run it at once. */
typedef struct nd_model nd_model;

enum { ND_PRECISION_F32, ND_PRECISION_BF16, ND_PRECISION_F16, ND_PRECISION_INT8 };

typedef struct nd_model_options {
    size_t struct_size;
    const nd_workspace_options* workspace; /* the one that each thread runs it in */
    nd_device device;
    int32_t precision;
} nd_model_options;

ND_C_API nd_status nd_model_load(const char* path, const nd_model_options* options,
                                 nd_model** result);

/* From the bytes of a model without external data. They are not needed afterwards. */
ND_C_API nd_status nd_model_parse(const void* bytes, size_t size, const nd_model_options* options,
                                  nd_model** result);
ND_C_API void nd_model_release(nd_model* model);

/* The names last as long as the model. */
ND_C_API nd_status nd_model_inputs(const nd_model* model, const char* const** names, size_t* count);
ND_C_API nd_status nd_model_outputs(const nd_model* model, const char* const** names,
                                    size_t* count);

/* The arrays follow those names. The outputs are made in the current workspace. */
ND_C_API nd_status nd_model_run(const nd_model* model, nd_array* const* inputs, size_t input_count,
                                nd_array** outputs, size_t output_count);

/* Real time ----------------------------------------------------------------------------------- */

/* A model that is prepared for a thread which must not wait. It outlives the model, and is for one
 * thread at a time. After its creation, no call on it but the release makes a heap call or a system
 * call, or takes a lock, even if it fails. docs/realtime.md has the rules. */
typedef struct nd_realtime nd_realtime;

typedef struct nd_feedback {
    const char* output;
    const char* input; /* which that output becomes in the next run */
} nd_feedback;

typedef struct nd_realtime_options {
    size_t struct_size;
    const nd_feedback* feedback;
    size_t feedback_count;
    size_t memory_limit;
    bool carry_state; /* whether each LSTM and GRU goes on from where the last run left it */
} nd_realtime_options;

/* `largest` has an example of each of the model's inputs, in the largest shape of any run. */
ND_C_API nd_status nd_realtime_create(const nd_model* model, nd_array* const* largest, size_t count,
                                      const nd_realtime_options* options, nd_realtime** result);
ND_C_API void nd_realtime_release(nd_realtime* realtime);

/* The model's, without those that are fed back. */
ND_C_API nd_status nd_realtime_inputs(const nd_realtime* realtime, const char* const** names,
                                      size_t* count);
ND_C_API nd_status nd_realtime_outputs(const nd_realtime* realtime, const char* const** names,
                                       size_t* count);

/* The elements of both are row-major. */
typedef struct nd_realtime_input {
    const void* data;
    nd_dtype dtype;
    const int64_t* shape;
    size_t rank;
} nd_realtime_input;

typedef struct nd_realtime_output {
    void* data;
    nd_dtype dtype;
    int64_t capacity; /* in elements */
} nd_realtime_output;

/* If it fails, the outputs and the state are as they were. */
ND_C_API nd_status nd_realtime_run(nd_realtime* realtime, const nd_realtime_input* inputs,
                                   size_t input_count, const nd_realtime_output* outputs,
                                   size_t output_count);

/* An output of the last run that succeeded, or before one, that for the largest inputs. */
ND_C_API nd_status nd_realtime_describe_output(const nd_realtime* realtime, size_t index,
                                               nd_array_info* info);

/* Goes back to the first state. */
ND_C_API nd_status nd_realtime_reset(nd_realtime* realtime);

ND_C_API nd_status nd_realtime_state_size(const nd_realtime* realtime, size_t* size);
ND_C_API nd_status nd_realtime_save_state(nd_realtime* realtime, void* bytes, size_t size);
ND_C_API nd_status nd_realtime_restore_state(nd_realtime* realtime, const void* bytes, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* ND_ND_H */
