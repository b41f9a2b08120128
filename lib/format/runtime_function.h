/* A function of a runtime such as CPython or the JVM. It is known by its content, so every process
 * and every restart that has it shares one name. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The values are stored. */
typedef enum {
    LANGUAGE_NATIVE, /* no RuntimeFunction has this one */
    LANGUAGE_PYTHON,
    LANGUAGE_RUBY,
    LANGUAGE_PHP,
    LANGUAGE_JAVA,
    LANGUAGE_JAVASCRIPT,
    N_LANGUAGES,
} Language;

const char *language_name(Language language); /* "native", "python", ... */

#define FUNCTION_TEXT_MAX_BYTES 1024 /* of a name, and of a file */

typedef struct {
    Language language;
    const char *name;    /* qualified, as in "Cart.total"; never empty */
    const char *file;    /* as the runtime has it; NULL if unknown */
    uint32_t first_line; /* 0 if unknown */
} RuntimeFunction;

/* Stands for any function of the language whose name could not be proven: "[unnamed python]". */
const RuntimeFunction *runtime_function_unnamed(Language language);
bool runtime_function_is_unnamed(const RuntimeFunction *function);
/* Whether it is part of Ruby or PHP, or of an extension in C, as Array#each and preg_match are.
 * Such a frame is in stacks, but like native code it is never a sample's function. */
bool runtime_function_is_built_in(const RuntimeFunction *function);

/* Returns one block for g_free(). A name over the cap loses its end and a file its start, and "..."
 * marks the cut. An empty name gives the unnamed function, and an empty file becomes NULL. */
RuntimeFunction *runtime_function_copy(const RuntimeFunction *function);
size_t runtime_function_bytes(const RuntimeFunction *function); /* of such a block */

guint runtime_function_hash(gconstpointer key);
gboolean runtime_function_equal(gconstpointer left, gconstpointer right);
