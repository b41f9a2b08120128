#include "daemon/runtimes/defined_functions.h"

#include "lib/interpreters/interpreter.h"

#define KNOWN_LINES 4
#define OVERHEAD_BYTES 64 /* of the allocator and the hash table, for each function */
/* A sample may use a definition from the start of its period, and then wait to be unwound. */
#define PERIODS_KEPT 2

typedef struct {
    GQueue functions; /* that defined longest ago is first */
    size_t bytes;
} UserFunctions;

typedef struct {
    uint64_t hash;
    uint32_t user;
    uint32_t n_lines;
    struct {
        uint32_t position, line;
    } lines[KNOWN_LINES];
    SliceFunction *function;
    Definition *definition;
    uint64_t period;
    GList link;
} DefinedFunction;

struct DefinedFunctions {
    GHashTable *functions; /* a set */
    GHashTable *users;     /* to UserFunctions */
    size_t bytes, max_bytes;
    uint64_t period;
};

static guint function_hash(gconstpointer key) {
    const DefinedFunction *function = key;
    return (guint)(function->hash >> 32) ^ function->user;
}

static gboolean function_equal(gconstpointer a, gconstpointer b) {
    const DefinedFunction *one = a, *other = b;
    return one->hash == other->hash && one->user == other->user;
}

static void function_free(void *data) {
    DefinedFunction *function = data;
    slice_function_unref(function->function);
    g_free(function->definition);
    g_free(function);
}

static size_t function_bytes(const DefinedFunction *function) {
    return sizeof *function + OVERHEAD_BYTES + definition_size(function->definition) +
           slice_function_bytes(function->function);
}

DefinedFunctions *defined_functions_new(size_t max_bytes) {
    DefinedFunctions *functions = g_new(DefinedFunctions, 1);
    *functions = (DefinedFunctions){
        .functions = g_hash_table_new_full(function_hash, function_equal, function_free, NULL),
        .users = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .max_bytes = max_bytes,
    };
    return functions;
}

void defined_functions_free(DefinedFunctions *functions) {
    if (!functions)
        return;
    g_hash_table_unref(functions->functions);
    g_hash_table_unref(functions->users);
    g_free(functions);
}

size_t defined_functions_bytes(const DefinedFunctions *functions) {
    return functions->bytes;
}

static void drop_oldest(DefinedFunctions *functions, UserFunctions *user) {
    DefinedFunction *oldest = g_queue_pop_head_link(&user->functions)->data;
    user->bytes -= function_bytes(oldest);
    functions->bytes -= function_bytes(oldest);
    g_hash_table_remove(functions->functions, oldest);
}

static gboolean expire(G_GNUC_UNUSED void *key, void *value, void *data) {
    DefinedFunctions *functions = data;
    UserFunctions *user = value;
    const DefinedFunction *oldest;
    while ((oldest = g_queue_peek_head(&user->functions)) &&
           oldest->period + PERIODS_KEPT <= functions->period)
        drop_oldest(functions, user);
    return oldest == NULL;
}

/* Drops several at once, since it looks at every user. */
static void make_room(DefinedFunctions *functions) {
    while (functions->bytes > functions->max_bytes) {
        UserFunctions *largest = NULL;
        GHashTableIter users;
        g_hash_table_iter_init(&users, functions->users);
        for (void *user; g_hash_table_iter_next(&users, NULL, &user);)
            if (!largest || ((UserFunctions *)user)->bytes > largest->bytes)
                largest = user;
        g_assert(largest);
        for (size_t kept = largest->bytes - largest->bytes / 16; largest->bytes >= kept;)
            drop_oldest(functions, largest);
    }
}

static DefinedFunction *function_new(const void *record, size_t size) {
    g_autofree Definition *definition = definition_parse(record, size);
    const Interpreter *interpreter = definition ? interpreter_get(definition->header.kind) : NULL;
    g_autoptr(GString) name = g_string_new(NULL);
    g_autoptr(GString) file = g_string_new(NULL);
    if (!interpreter || !interpreter->describe(definition, name, file))
        return NULL;
    const DefinitionHeader *header = &definition->header;
    uint32_t first_line = header->first_line < FRAME_LINE_LIMIT ? header->first_line : 0;
    DefinedFunction *function = g_new(DefinedFunction, 1);
    *function = (DefinedFunction){
        .hash = header->hash,
        .user = (uint32_t)header->user,
        .function = slice_function_get(
            &(RuntimeFunction){interpreter->language, name->str, file->str, first_line}),
        .link.data = function,
    };
    function->definition = g_steal_pointer(&definition);
    return function;
}

static UserFunctions *functions_of(DefinedFunctions *functions, uint32_t number) {
    UserFunctions *user = g_hash_table_lookup(functions->users, GUINT_TO_POINTER(number));
    if (!user) {
        user = g_new0(UserFunctions, 1);
        g_hash_table_insert(functions->users, GUINT_TO_POINTER(number), user);
    }
    return user;
}

void defined_functions_add(DefinedFunctions *functions, const void *record, size_t size,
                           uint64_t time_ns) {
    DefinitionHeader header;
    if (size < sizeof header)
        return;
    memcpy(&header, record, sizeof header);
    if (time_ns >> DEFINITION_PERIOD_BITS > functions->period) {
        functions->period = time_ns >> DEFINITION_PERIOD_BITS;
        g_hash_table_foreach_remove(functions->users, expire, functions);
    }
    DefinedFunction key = {.hash = header.hash, .user = (uint32_t)header.user};
    DefinedFunction *function = g_hash_table_lookup(functions->functions, &key);
    bool is_new = !function;
    if (is_new && !(function = function_new(record, size)))
        return;
    UserFunctions *user = functions_of(functions, key.user);
    if (is_new) {
        g_hash_table_add(functions->functions, function);
        user->bytes += function_bytes(function);
        functions->bytes += function_bytes(function);
    } else {
        g_queue_unlink(&user->functions, &function->link);
    }
    function->period = functions->period;
    g_queue_push_tail_link(&user->functions, &function->link);
    make_room(functions);
}

/* Most frames are at one of a few calls, and decoding a table of lines takes far longer. */
static uint32_t line_at(DefinedFunction *function, uint32_t position) {
    for (uint32_t i = 0; i < MIN(function->n_lines, KNOWN_LINES); i++)
        if (function->lines[i].position == position)
            return function->lines[i].line;
    const Definition *definition = function->definition;
    uint32_t slot = function->n_lines++ % KNOWN_LINES;
    function->lines[slot].position = position;
    function->lines[slot].line =
        interpreter_get(definition->header.kind)->line(definition, position);
    return function->lines[slot].line;
}

SliceFunction *defined_functions_find(DefinedFunctions *functions, uint32_t user, uint64_t hash,
                                      uint32_t position, uint32_t *line) {
    DefinedFunction key;
    key.hash = hash;
    key.user = user;
    DefinedFunction *function = hash ? g_hash_table_lookup(functions->functions, &key) : NULL;
    *line = function ? line_at(function, position) : 0;
    return function ? function->function : NULL;
}
