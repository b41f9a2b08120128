#include "daemon/commands/scripts.h"

#include <glib.h>

#define CODE_MARKS "=;(){}$'\"\n"

/* Lists are words with a space before and after each. */
typedef struct {
    const char *programs; /* a version may follow the name */
    /* Letters of short options, which may share one dash. An option in no list means no script. */
    const char *plain;    /* take no value */
    const char *valued;   /* take the rest of the word, or else the next word */
    const char *attached; /* take the rest of the word, if any */
    const char *naming;   /* like `valued`, and the value is the script */
    /* Long options. Any other is passed over if it has its value after an equals sign. */
    const char *long_plain, *long_valued, *long_naming, *long_inline;
    const char *suffixes; /* by which a script is known after an unknown long option */
} Syntax;

static const Syntax syntaxes[] = {
    {" python pypy platform-python ", "bBdEiIOPqRsStuvx3", "WX", "", "m", "",
     " --check-hash-based-pycs ", "", "", " .py "},
    {" sh bash dash ash ksh mksh zsh ", "abefhiklmnprtuvxBCEHPT", "oO", "", "",
     " --login --noprofile --norc --posix --verbose ", " --rcfile --init-file ", "", "", " .sh "},
    {" perl ", "acdfglnpsStTuUwWX01234567", "I", "CDFimMx", "", "", "", "", "", " .pl "},
    {" ruby ", "acdlnpsSvwWy01234567", "CEIr", "Fix", "", " --jit --yjit --disable-gems ",
     " --encoding ", "", "", " .rb "},
    {" php ", "CeHnq", "cdz", "", "f", "", " --php-ini --define ", " --file ",
     " --run --process-begin --process-code --process-end ", " .php .phar "},
    {" node nodejs ", "", "rC", "", "",
     " --expose-gc --inspect --enable-source-maps --no-warnings ",
     " --require --import --loader --experimental-loader --env-file ", "", " --eval --print ",
     " .js .mjs .cjs .ts "},
    {" java ", "", "p", "DXe", "m",
     " -server -client -da -dsa -verbose -showversion --enable-preview ",
     " -cp -classpath --class-path --module-path --upgrade-module-path --add-modules --add-opens "
     "--add-exports --add-reads --patch-module --limit-modules --enable-native-access --source ",
     " -jar --module ", "", " .java "},
    {" lua luajit ", "EvW", "l", "", "", "", "", "", "", " .lua "},
    {" tclsh Rscript dotnet ", "", "", "", "", "", "", "", "", " .tcl .R .dll "},
    {" awk gawk mawk ", "", "Fv", "", "f", "", "", "", "", NULL},
};

static bool list_has(const char *list, const char *word, size_t length) {
    for (const char *at = strchr(list, ' '); at && at[1]; at = strchr(at + 1, ' '))
        if (strncmp(at + 1, word, length) == 0 && at[length + 1] == ' ')
            return true;
    return false;
}

static bool lists_word(const char *list, const char *word) {
    return !strchr(word, ' ') && list_has(list, word, strlen(word));
}

static const Syntax *syntax_of(const char *program) {
    size_t length = strcspn(program, "0123456789 ");
    /* One letter may follow the version, as in python3.13t. */
    bool is_plain = strlen(program + length + strspn(program + length, "0123456789.")) <= 1;
    for (size_t i = 0; is_plain && i < G_N_ELEMENTS(syntaxes); i++)
        if (list_has(syntaxes[i].programs, program, length))
            return &syntaxes[i];
    return NULL;
}

bool script_program_is_known(const char *program) {
    return syntax_of(program);
}

typedef enum {
    NEXT_IS_ANY,
    NEXT_IS_VALUE,
    NEXT_IS_SCRIPT,
    NEXT_MAY_BE_VALUE,
    HAS_SCRIPT, /* the option holds it */
    NO_SCRIPT,
} AfterOption;

static AfterOption read_letters(const Syntax *syntax, const char *word, const char **script) {
    for (const char *letter = word + 1; *letter; letter++) {
        *script = letter + 1;
        if (strchr(syntax->naming, *letter))
            return letter[1] ? HAS_SCRIPT : NEXT_IS_SCRIPT;
        if (strchr(syntax->valued, *letter))
            return letter[1] ? NEXT_IS_ANY : NEXT_IS_VALUE;
        if (strchr(syntax->attached, *letter))
            return NEXT_IS_ANY;
        if (!strchr(syntax->plain, *letter))
            return NO_SCRIPT;
    }
    return word[1] ? NEXT_IS_ANY : NO_SCRIPT;
}

static AfterOption read_option(const Syntax *syntax, const char *word, const char **script) {
    if (lists_word(syntax->long_naming, word))
        return NEXT_IS_SCRIPT;
    if (lists_word(syntax->long_valued, word))
        return NEXT_IS_VALUE;
    if (lists_word(syntax->long_plain, word))
        return NEXT_IS_ANY;
    size_t name_length = strcspn(word, "= ");
    if (word[1] == '-' && list_has(syntax->long_inline, word, name_length))
        return NO_SCRIPT;
    *script = word + name_length + 1;
    if (word[1] == '-' && word[name_length] == '=')
        return list_has(syntax->long_naming, word, name_length) ? HAS_SCRIPT : NEXT_IS_ANY;
    if (word[1] == '-')
        return NEXT_MAY_BE_VALUE;
    /* As in Java's -javaagent:FILE and -verbose:gc. */
    size_t n_letters = strspn(word + 1, "abcdefghijklmnopqrstuvwxyz");
    if (lists_word(syntax->programs, "java") && word[n_letters + 1] == ':')
        return NEXT_IS_ANY;
    return read_letters(syntax, word, script);
}

static bool has_suffix_of(const Syntax *syntax, const char *word) {
    const char *suffix = strrchr(word, '.');
    return suffix && lists_word(syntax->suffixes, suffix);
}

const char *script_find(const char *program, const char *const *arguments) {
    const Syntax *syntax = syntax_of(program);
    AfterOption after = NEXT_IS_ANY;
    for (; syntax && *arguments && after != NO_SCRIPT; arguments++) {
        const char *word = *arguments, *script = NULL;
        if (after == NEXT_IS_SCRIPT)
            return word;
        if (after == NEXT_IS_VALUE) {
            after = NEXT_IS_ANY;
        } else if (word[0] == '-' || word[0] == '+') {
            after = read_option(syntax, word, &script);
            if (after == HAS_SCRIPT)
                return script;
        } else {
            /* Java reads more arguments from @FILE, and awk's first word is its program. */
            bool is_script = syntax->suffixes && word[0] != '@' && !strpbrk(word, CODE_MARKS) &&
                             (after == NEXT_IS_ANY || has_suffix_of(syntax, word));
            return is_script ? word : NULL;
        }
    }
    return NULL;
}
