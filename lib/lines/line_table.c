#include "lib/lines/line_table.h"

#include <dwarf.h>

#include "lib/symbols/dwarf_input.h"

uint64_t line_table_size(const uint8_t *bytes, size_t size) {
    Input in = {bytes, bytes + size, false};
    uint8_t offset_size;
    uint64_t length = take_length(&in, &offset_size);
    return in.failed || length > INT64_MAX ? 0 : (uint64_t)(in.at - bytes) + length;
}

bool line_header_parse(LineHeader *header, const uint8_t *bytes, size_t size) {
    Input in = {bytes, bytes + size, false};
    take_length(&in, &header->offset_size);
    header->version = (uint16_t)take_fixed(&in, 2);
    take(&in, header->version >= 5 ? 2 : 0); /* the sizes of an address and a segment */
    uint64_t length = take_fixed(&in, header->offset_size);
    if (header->version < 2 || header->version > 5 || length > (uint64_t)(in.end - in.at))
        return false;
    in.end = in.at + length;
    header->program_at = (size_t)(in.end - bytes);
    header->instruction_size = (uint8_t)take_fixed(&in, 1);
    take(&in, header->version >= 4 ? 2 : 1); /* operations in an instruction, and is_stmt */
    int line_base = (int)(take_fixed(&in, 1) ^ 0x80) - 0x80, line_range = (int)take_fixed(&in, 1);
    header->first_special = (uint8_t)take_fixed(&in, 1);
    for (int opcode = 1; opcode < header->first_special; opcode++)
        header->n_operands[opcode] = (uint8_t)take_fixed(&in, 1);
    if (in.failed || line_range == 0 || header->first_special == 0)
        return false;
    header->files_at = (size_t)(in.at - bytes);
    for (int opcode = header->first_special; opcode < 256; opcode++) {
        int step = opcode - header->first_special;
        header->address_steps[opcode] = (uint8_t)(step / line_range);
        header->line_steps[opcode] = (int16_t)(line_base + step % line_range);
    }
    return true;
}

typedef struct {
    Input in;
    uint8_t offset_size;
    LineStrings *strings;
    void *data;
    GArray *folders; /* LineFile, by their `name` */
} Lists;

static void add_file(Lists *lists, GArray *files, uint64_t folder, const char *name,
                     const uint8_t *md5) {
    LineFile file = {0};
    if (files == lists->folders)
        file.name = name;
    else if (folder < lists->folders->len)
        file = (LineFile){g_array_index(lists->folders, LineFile, folder).name, name, md5};
    g_array_append_val(files, file);
}

static void read_old_lists(Lists *lists, GArray *files) {
    add_file(lists, lists->folders, 0, NULL, NULL);
    for (const char *name; (name = take_string(&lists->in)) && *name;)
        add_file(lists, lists->folders, 0, name, NULL);
    add_file(lists, files, 0, NULL, NULL);
    for (const char *name; (name = take_string(&lists->in)) && *name;) {
        add_file(lists, files, take_leb(&lists->in, false), name, NULL);
        take_leb(&lists->in, false); /* its time and size */
        take_leb(&lists->in, false);
    }
}

/* Returns a number, or sets *text. */
static uint64_t take_field(Lists *lists, uint64_t form, const char **text) {
    Input *in = &lists->in;
    switch (form) {
    case DW_FORM_string:
        *text = take_string(in);
        return 0;
    case DW_FORM_line_strp:
    case DW_FORM_strp:
        *text = lists->strings(lists->data, form == DW_FORM_line_strp,
                               take_fixed(in, lists->offset_size));
        in->failed |= !*text;
        return 0;
    case DW_FORM_udata:
        return take_leb(in, false);
    case DW_FORM_data1:
        return take_fixed(in, 1);
    case DW_FORM_data2:
        return take_fixed(in, 2);
    case DW_FORM_data4:
        return take_fixed(in, 4);
    case DW_FORM_data8:
        return take_fixed(in, 8);
    case DW_FORM_data16:
        return take_fixed(in, 16);
    case DW_FORM_block:
        take(in, take_leb(in, false));
        return 0;
    default:
        in->failed = true;
        return 0;
    }
}

/* An assembler writes zeros for a file that has no checksum where others have one. */
static const uint8_t *take_md5(Input *in) {
    static const uint8_t none[LINE_MD5_BYTES];
    const uint8_t *md5 = take(in, LINE_MD5_BYTES);
    return md5 && memcmp(md5, none, sizeof none) != 0 ? md5 : NULL;
}

static void read_list(Lists *lists, GArray *entries) {
    Input *in = &lists->in;
    uint64_t n_fields = take_fixed(in, 1);
    const Input format = *in;
    for (uint64_t i = 0; i < 2 * n_fields; i++)
        take_leb(in, false);
    for (uint64_t n = take_leb(in, false); n > 0 && n_fields > 0 && !in->failed; n--) {
        const char *name = NULL;
        const uint8_t *md5 = NULL;
        uint64_t folder = 0;
        Input fields = format;
        for (uint64_t i = 0; i < n_fields; i++) {
            const char *text = NULL;
            uint64_t meaning = take_leb(&fields, false), form = take_leb(&fields, false);
            if (meaning == DW_LNCT_MD5 && form == DW_FORM_data16) {
                md5 = take_md5(in);
                continue;
            }
            uint64_t number = take_field(lists, form, &text);
            name = meaning == DW_LNCT_path ? text : name;
            folder = meaning == DW_LNCT_directory_index ? number : folder;
        }
        add_file(lists, entries, folder, name, md5);
    }
}

GArray *line_header_files(const LineHeader *header, const uint8_t *bytes, LineStrings *strings,
                          void *data, const char **compiled_in) {
    g_autoptr(GArray) folders = g_array_new(FALSE, FALSE, sizeof(LineFile));
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(LineFile));
    Lists lists = {{bytes + header->files_at, bytes + header->program_at, false},
                   header->offset_size,
                   strings,
                   data,
                   folders};
    if (header->version >= 5) {
        read_list(&lists, folders);
        read_list(&lists, files);
    } else {
        read_old_lists(&lists, files);
    }
    *compiled_in = folders->len ? g_array_index(folders, LineFile, 0).name : NULL;
    return lists.in.failed ? NULL : g_steal_pointer(&files);
}

/* The registers that matter here, and what is known of the sequence so far. */
typedef struct {
    uint64_t address;
    uint32_t file, line, discriminator;
    uint64_t start, last; /* of its rows; `last` is 0 before the first */
    uint32_t first_file, first_line;
    bool placed, unusable;
} Machine;

/* Of several rows at one address, the last holds. */
static void keep_row(GArray *rows, LineRow row) {
    LineRow *last = rows->len ? &g_array_index(rows, LineRow, rows->len - 1) : NULL;
    if (last && last->offset == row.offset)
        *last = row;
    else if (!last || last->line != row.line || last->file != row.file ||
             last->discriminator != row.discriminator)
        g_array_append_val(rows, row);
}

static inline void add_row(Machine *machine, GArray *rows) {
    if (!machine->last) {
        machine->start = machine->address;
        machine->first_file = machine->file;
        machine->first_line = machine->line;
    }
    machine->unusable |= machine->address < machine->last || machine->address == 0;
    machine->last = machine->address;
    if (rows)
        keep_row(rows, (LineRow){(uint32_t)(machine->address - machine->start), machine->file,
                                 machine->line, machine->discriminator});
    machine->discriminator = 0;
}

/* Returns whether the sequence has ended. */
static inline bool run_extended(Machine *machine, Input *in) {
    uint64_t size = take_leb(in, false);
    const uint8_t *bytes = take(in, size);
    if (!bytes || size == 0)
        return false;
    if (bytes[0] == DW_LNE_set_address) {
        uint64_t address = take_fixed(&(Input){bytes + 1, bytes + size, false}, size - 1);
        /* Linkers put the code that they drop at 0, 1, -1 or -2. */
        uint64_t highest = size == 5 ? UINT32_MAX : UINT64_MAX;
        machine->unusable |= !machine->placed && (address <= 1 || address >= highest - 1);
        machine->placed = true;
        machine->address = address;
    }
    if (bytes[0] == DW_LNE_set_discriminator)
        machine->discriminator =
            (uint32_t)take_leb(&(Input){bytes + 1, bytes + size, false}, false);
    return bytes[0] == DW_LNE_end_sequence;
}

bool line_sequence_run(const LineHeader *header, const uint8_t *bytes, size_t size,
                       LineSequence *sequence, GArray *rows) {
    Input in = {bytes, bytes + size, false};
    Machine machine = {.file = 1, .line = 1};
    uint64_t unit = header->instruction_size;
    while (in.at < in.end) {
        uint8_t opcode = *in.at++;
        if (opcode >= header->first_special) {
            machine.address += unit * header->address_steps[opcode];
            machine.line += (uint32_t)header->line_steps[opcode];
            add_row(&machine, rows);
            continue;
        }
        switch (opcode) {
        case 0:
            if (!run_extended(&machine, &in))
                break;
            add_row(&machine, NULL);
            bool usable =
                machine.placed && !machine.unusable && machine.last - machine.start <= UINT32_MAX;
            *sequence =
                (LineSequence){machine.start, usable ? machine.last : machine.start,
                               (size_t)(in.at - bytes), machine.first_file, machine.first_line};
            return true;
        case DW_LNS_copy:
            add_row(&machine, rows);
            break;
        case DW_LNS_advance_pc:
            machine.address += unit * take_leb(&in, false);
            break;
        case DW_LNS_const_add_pc:
            machine.address += unit * header->address_steps[255];
            break;
        case DW_LNS_fixed_advance_pc:
            machine.address += take_fixed(&in, 2);
            break;
        case DW_LNS_advance_line:
            machine.line += (uint32_t)take_leb(&in, true);
            break;
        case DW_LNS_set_file:
            machine.file = (uint32_t)take_leb(&in, false);
            break;
        default:
            for (int i = header->n_operands[opcode]; i > 0; i--)
                take_leb(&in, false);
        }
    }
    return false;
}
