/* simulate FOLDER <SCRIPT: plays a kernel to the daemon that lies beside this program.
 * FOLDER must not exist yet. README.md has the language. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/simulation/kernel/crowd.h"
#include "tests/simulation/kernel/folder.h"
#include "tests/simulation/kernel/host.h"
#include "tests/simulation/kernel/looks.h"
#include "tests/simulation/kernel/tasks.h"
#include "tests/simulation/kernel/turns.h"
#include "tests/simulation/kernel/work.h"

static void run_words(char **words);

static void run_repeat(Line *line) {
    uint64_t first = number_of(line_word(line, 0)), last = number_of(line_word(line, 1));
    line_word(line, 2);
    for (uint64_t number = first; number <= last; number++) {
        g_autofree char *text = g_strdup_printf("%" PRIu64, number);
        g_auto(GStrv) words = g_new0(char *, line->n_words - 1);
        for (guint i = 2; i < line->n_words; i++) {
            GString *word = g_string_new(line_word(line, i));
            g_string_replace(word, "{}", text, 0);
            words[i - 2] = g_string_free(word, FALSE);
        }
        run_words(words);
    }
}

static const Command *command_find(const char *name) {
    static const Command own[] = {{"repeat", run_repeat}, {NULL, NULL}};
    const Command *const lists[] = {task_commands,
                                    work_commands,
                                    host_commands,
                                    turn_commands,
                                    crowd_commands,
                                    look_commands,
                                    own};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (const Command *command = lists[i]; command->name; command++)
            if (g_str_equal(command->name, name))
                return command;
    die("there is no such command");
}

static void run_words(char **words) {
    Line line = {words + 1, g_strv_length(words) - 1, 0};
    command_find(words[0])->run(&line);
    line_check_used(&line);
    turn_give_if_wanted();
}

static void run_text(const char *text) {
    line_set_context(text);
    g_auto(GStrv) words = NULL;
    if (text[0] == '$')
        turn_with_shell(text + 1);
    else if (g_shell_parse_argv(text, NULL, &words, NULL))
        run_words(words);
    else if (text[0] != '\0' && text[0] != '#')
        die("a quote is not closed");
    line_set_context(NULL);
}

static void publish(void) {
    tasks_publish();
    work_publish();
}

int main(int argc, char **argv) {
    if (argc != 2)
        die("usage: simulate FOLDER <SCRIPT");
    g_autofree char *own_folder = g_path_get_dirname(argv[0]);
    g_autofree char *daemon_path = g_build_filename(own_folder, "everprofd", NULL);
    folder_create(argv[1]);
    work_boot();
    host_boot();
    tasks_boot();
    turns_init(daemon_path, publish);

    g_autofree char *text = NULL;
    for (size_t capacity = 0; getline(&text, &capacity, stdin) > 0;)
        run_text(g_strstrip(text));
    turns_end();
    return EXIT_SUCCESS;
}
