/* Usage: forged_scripts MILLISECONDS WAY...
 * Has the symbols and structures of both Ruby 3.3 and PHP 8.2, and is taken for the one that its
 * file is named after. It forges them in each of those ways while it spins in the function of that
 * name. RUBY_MAJOR, PHP_ID and THREAD_SAFE make it another build. */
#include <stdint.h>
#include <string.h>

#include "burn.h"

#ifndef RUBY_MAJOR
#define RUBY_MAJOR 3
#endif
#ifndef PHP_ID
#define PHP_ID "API20220829,NTS"
#endif
#define AT(object, offset) (object)[(offset) / sizeof(uint64_t)]
#define ADDRESS(object) ((uint64_t)(uintptr_t)(object))
#define WILD UINT64_C(0xffff800000001000)
#define FAKE ('f' | 'a' << 8 | 'k' << 16 | 'e' << 24)

typedef volatile uint64_t Object[32];

const int ruby_api_version[] = {RUBY_MAJOR, 3, 0};
__thread volatile uint64_t ruby_current_ec;
const char build_id[] = PHP_ID;
volatile uint64_t executor_globals[64];
#ifdef THREAD_SAFE
int executor_globals_id;
#endif
void ruby_init(void);
void ruby_init(void) {
}
void execute_ex(const char *way, long ms);
void rb_vm_exec(const char *way, long ms) __attribute__((alias("execute_ex")));

static Object context, thread, control, environment, code, body, label;
static Object frame, function, name;

#define WAY(way)                            \
    OWN_FUNCTION static void way(long ms) { \
        BURN(ms);                           \
    }
WAY(sound)
WAY(endless)
WAY(block_cycle)
WAY(huge_name)
WAY(wild_function)

static void build_ruby(void) {
    AT(label, 0) = 5;
    AT(label, 16) = 4;
    AT(label, 24) = FAKE;
    AT(body, 64) = AT(body, 80) = ADDRESS(label);
    AT(code, 0) = 0x701a;
    AT(code, 16) = ADDRESS(body);
    AT(environment, 16) = 0x11110023;
    AT(control, 16) = ADDRESS(code);
    AT(control, 32) = ADDRESS(&AT(environment, 16));
    AT(context, 0) = AT(context, 16) = ADDRESS(control);
    AT(context, 8) = 7;
    AT(context, 48) = ADDRESS(thread);
    AT(thread, 48) = ruby_current_ec = ADDRESS(context);
}

static void build_php(void) {
    AT(name, 16) = 4;
    AT(name, 24) = FAKE;
    AT(function, 0) = 2;
    AT(function, 8) = AT(function, 152) = ADDRESS(name);
    AT(frame, 24) = ADDRESS(function);
    AT(frame, 40) = 1 << 17;
    AT(frame, 48) = 0;
    AT(executor_globals, 488) = ADDRESS(frame);
}

#define FORGE(function, ...)           \
    if (strcmp(way, #function) == 0) { \
        __VA_ARGS__;                   \
        function(ms);                  \
    }

OWN_FUNCTION void execute_ex(const char *way, long ms) {
    build_ruby();
    build_php();
    FORGE(sound, (void)0)
    FORGE(endless, AT(context, 8) = UINT32_MAX, AT(frame, 48) = ADDRESS(frame))
    FORGE(block_cycle, AT(environment, 16) = 0x22220021, AT(environment, 8) = AT(control, 32))
    FORGE(huge_name, AT(label, 16) = AT(name, 16) = UINT64_MAX / 2)
    FORGE(wild_function, AT(control, 16) = AT(function, 8) = WILD)
    ruby_current_ec = AT(executor_globals, 488) = 0;
}

int main(int argc, char **argv) {
    for (int i = 2; i < argc; i++)
        execute_ex(argv[i], number(argv[1]));
    return 0;
}
