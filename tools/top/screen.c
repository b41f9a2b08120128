#define NCURSES_WIDECHAR 1
#include "tools/top/screen.h"

#include <curses.h>
#include <inttypes.h>
#include <locale.h>
#include <poll.h>
#include <unistd.h>
#include <wchar.h>

#include "lib/views/fields.h"

#define LABEL_COLUMN (BAR_WIDTH + 21)
#define HEADER_LINES 4
#define FOOTER_LINES 2
#define BAR_WIDTH 10
#define ESCAPE 27
#define DELETE 127

bool screen_open(Screen *screen, GError **error) {
    setlocale(LC_CTYPE, "");
    screen->filter = g_string_new(NULL);
    if (!newterm(NULL, stdout, stdin))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "this terminal's type is unknown; set TERM, or use `everprof report`");
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    set_escdelay(50);
    curs_set(0);
    return true;
}

void screen_close(Screen *screen) {
    if (stdscr)
        endwin();
    if (screen->filter)
        g_string_free(screen->filter, TRUE);
    ranking_free(screen->ranking);
    for (Level level = 0; level < N_LEVELS; level++)
        ranking_row_clear(&screen->chosen[level]);
    g_free(screen->problem);
}

/* The rows that the filter lets through, in any letter case. */
static GPtrArray *visible_rows(const Screen *screen) {
    GPtrArray *rows = g_ptr_array_new();
    for (guint i = 0; i < screen->ranking->rows->len; i++) {
        RankingRow *row = &g_array_index(screen->ranking->rows, RankingRow, i);
        if (strcasestr(row->label, screen->filter->str))
            g_ptr_array_add(rows, row);
    }
    return rows;
}

/* The cursor stays with its row as the order changes. */
static int cursor_in(const Screen *screen, const GPtrArray *rows) {
    const RankingRow *chosen = &screen->chosen[screen->level];
    for (guint i = 0; chosen->label && i < rows->len; i++) {
        const RankingRow *row = rows->pdata[i];
        if (g_str_equal(row->label, chosen->label) && g_strcmp0(row->key, chosen->key) == 0)
            return (int)i;
    }
    return 0;
}

static int page_lines(void) {
    return MAX(LINES - HEADER_LINES - FOOTER_LINES, 1);
}

/* Cuts the text at the edge, where curses would go on into the next line. */
static G_GNUC_PRINTF(3, 4) void draw_line(int y, attr_t attributes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    attrset(attributes);
    mvhline(y, 0, ' ' | attributes, COLS);
    int x = 0;
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        wchar_t c = (wchar_t)g_utf8_get_char(at);
        c = wcwidth(c) < 0 ? L'?' : c;
        x += wcwidth(c);
        if (x >= COLS)
            break;
        addnwstr(&c, 1);
    }
}

static void draw_header(const Screen *screen) {
    const char *const headings[N_LEVELS] = {key_names[screen->owners], "image", "symbol", "line"};
    const Ranking *ranking = screen->ranking;
    draw_line(0, A_BOLD, "everprof top: %s%s", ranking->event ?: "",
              !screen->live    ? " (not live)"
              : screen->paused ? " (paused)"
                               : "");
    draw_line(1, A_NORMAL, "%s", ranking->about);
    draw_line(3, A_UNDERLINE, "%7s %9s  %*s  %s", "share",
              ranking->is_of_waits ? "threads" : "samples", BAR_WIDTH, "", headings[screen->level]);
    g_autoptr(GString) path = g_string_new("all");
    for (Level level = screen_first_level(screen); level < screen->level; level++)
        g_string_append_printf(path, " > %s", screen->chosen[level].label);
    draw_line(2, A_NORMAL, "%s", path->str);
}

/* The end of a path says the most: the file's name, and the line or the build. */
static char *fit_label(const char *label, Level level) {
    glong excess = g_utf8_strlen(label, -1) - MAX(COLS - 1 - LABEL_COLUMN, 8);
    bool is_path = level == LEVEL_IMAGES || level == LEVEL_LINES;
    return is_path && excess > 0
               ? g_strconcat("...", g_utf8_offset_to_pointer(label, excess + 3), NULL)
               : g_strdup(label);
}

static void draw(const Screen *screen, const GPtrArray *rows, int cursor) {
    erase();
    draw_header(screen);
    bool is_of_waits = screen->ranking->is_of_waits;
    int first = cursor / page_lines() * page_lines();
    for (int i = first; i < MIN((int)rows->len, first + page_lines()); i++) {
        const RankingRow *row = rows->pdata[i];
        g_autofree char *bar = g_strnfill((gsize)(row->percent / 100 * BAR_WIDTH + 0.5), '#');
        g_autofree char *label = fit_label(row->label, screen->level);
        draw_line(HEADER_LINES + i - first, i == cursor ? A_REVERSE : A_NORMAL,
                  "%6.1f%% %9.*f  %-*s  %s", row->percent, is_of_waits ? 2 : 0,
                  is_of_waits ? row->threads : (double)row->samples, BAR_WIDTH, bar, label);
    }
    if (screen->editing || screen->filter->len)
        draw_line(LINES - 2, A_BOLD, "filter: %s%s", screen->filter->str,
                  screen->editing ? "_" : "");
    else
        draw_line(LINES - 2, A_NORMAL, "%s", screen->problem ?: screen->ranking->notice ?: "");
    draw_line(LINES - 1, A_DIM, "enter descend  esc back  / filter  p pause  %s%sq quit",
              screen->ranking->n_events > 1 ? "e event  " : "",
              !screen->ranking->has_functions ? ""
              : screen->is_native             ? "f functions  "
                                              : "f machine code  ");
    refresh();
}

static void edit_filter(Screen *screen, wint_t key, bool is_function) {
    GString *filter = screen->filter;
    if (is_function ? key == KEY_BACKSPACE : key == DELETE || key == '\b') {
        const char *last = g_utf8_find_prev_char(filter->str, filter->str + filter->len);
        g_string_truncate(filter, last ? (gsize)(last - filter->str) : 0);
    } else if (!is_function && g_unichar_isprint(key)) {
        g_string_append_unichar(filter, key);
    } else if (!is_function || key != KEY_RESIZE) {
        screen->editing = false;
        if (!is_function && key == ESCAPE)
            g_string_truncate(filter, 0);
    }
}

static void move_cursor(Screen *screen, const GPtrArray *rows, int to) {
    if (rows->len == 0)
        return;
    ranking_row_clear(&screen->chosen[screen->level]);
    screen->chosen[screen->level] = ranking_row_copy(rows->pdata[CLAMP(to, 0, (int)rows->len - 1)]);
}

static ScreenNeed descend(Screen *screen, const GPtrArray *rows, int cursor) {
    if (rows->len == 0 || screen->level == LEVEL_LINES)
        return SCREEN_DRAW;
    move_cursor(screen, rows, cursor);
    ranking_row_clear(&screen->chosen[++screen->level]);
    g_string_truncate(screen->filter, 0);
    return SCREEN_QUERY;
}

static ScreenNeed go_back(Screen *screen) {
    bool ascends = screen->filter->len == 0 && screen->level > screen_first_level(screen);
    g_string_truncate(screen->filter, 0);
    screen->level -= ascends;
    return ascends ? SCREEN_QUERY : SCREEN_DRAW;
}

static ScreenNeed press(Screen *screen, wint_t key, const GPtrArray *rows, int cursor) {
    switch (key) {
    case 'q':
        return SCREEN_QUIT;
    case '\n':
    case 'l':
    case KEY_ENTER:
    case KEY_RIGHT:
        return descend(screen, rows, cursor);
    case ESCAPE:
    case DELETE:
    case 'h':
    case KEY_BACKSPACE:
    case KEY_LEFT:
        return go_back(screen);
    case 'e':
        screen->event++;
        return SCREEN_QUERY;
    case 'f':
        screen->is_native = !screen->is_native;
        screen->level = MIN(screen->level, LEVEL_IMAGES);
        return SCREEN_QUERY;
    case 'j':
    case KEY_DOWN:
    case KEY_NPAGE:
        move_cursor(screen, rows, cursor + (key == KEY_NPAGE ? page_lines() : 1));
        break;
    case 'k':
    case KEY_UP:
    case KEY_PPAGE:
        move_cursor(screen, rows, cursor - (key == KEY_PPAGE ? page_lines() : 1));
        break;
    case '/':
        screen->editing = true;
        break;
    case 'p':
    case ' ':
        screen->paused = !screen->paused;
        break;
    default:
        break;
    }
    return SCREEN_DRAW;
}

static bool terminal_has_gone(void) {
    struct pollfd input = {.fd = STDIN_FILENO};
    return poll(&input, 1, 0) > 0;
}

ScreenNeed screen_interact(Screen *screen, int timeout_ms) {
    g_autoptr(GPtrArray) rows = visible_rows(screen);
    int cursor = cursor_in(screen, rows);
    draw(screen, rows, cursor);
    timeout(timeout_ms);
    wint_t key;
    int kind = get_wch(&key);
    if (kind == ERR)
        return terminal_has_gone() ? SCREEN_QUIT : SCREEN_TIME_IS_UP;
    if (screen->editing) {
        edit_filter(screen, key, kind == KEY_CODE_YES);
        return SCREEN_DRAW;
    }
    /* A letter past ASCII may have the number of a function key. */
    return kind == KEY_CODE_YES || key < KEY_MIN ? press(screen, key, rows, cursor) : SCREEN_DRAW;
}
