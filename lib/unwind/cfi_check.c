#include "lib/unwind/cfi_check.h"

#include "lib/symbols/dwarf_input.h"
#include "lib/symbols/ranges.h"

#define AUGMENTATION_LETTERS_MAX 8
#define DESCRIBED_MAX (2u << 20)
#define OPERAND_IN_OPCODE 0x3f
#define CFA_NEGATE_RA_STATE_WITH_PC 0x2c

/* r: a register that gets a rule. n: any other number. b: a block. a: an address. Or a size. */
static const char *const operands[OPERAND_IN_OPCODE + 1] = {
    [DW_CFA_nop] = "",
    [DW_CFA_set_loc] = "a",
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_offset_extended] = "rn",
    [DW_CFA_restore_extended] = "r",
    [DW_CFA_undefined] = "r",
    [DW_CFA_same_value] = "r",
    [DW_CFA_register] = "rn",
    [DW_CFA_remember_state] = "",
    [DW_CFA_restore_state] = "",
    [DW_CFA_def_cfa] = "nn",
    [DW_CFA_def_cfa_register] = "n",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "b",
    [DW_CFA_expression] = "rb",
    [DW_CFA_offset_extended_sf] = "rn",
    [DW_CFA_def_cfa_sf] = "nn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "rn",
    [DW_CFA_val_offset_sf] = "rn",
    [DW_CFA_val_expression] = "rb",
    [DW_CFA_MIPS_advance_loc8] = "8",
    [CFA_NEGATE_RA_STATE_WITH_PC] = "",
    [DW_CFA_GNU_window_save] = "",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_GNU_negative_offset_extended] = "rn",
};

/* What a CIE says about the FDEs that refer to it. */
typedef struct {
    uint8_t address_encoding;
    bool has_augmentation;
} Layout;

typedef struct {
    CfiBytes frames;
    uint8_t *visited;    /* a bit for each offset */
    GHashTable *layouts; /* from a CIE's offset */
    int64_t bytes_left;  /* entries that overlap would be gone through again and again */
    GArray *described;
} Check;

static uint64_t take_pointer(Input *in, uint8_t encoding) {
    static const uint8_t sizes[16] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8,
        [DW_EH_PE_sdata2] = 2, [DW_EH_PE_sdata4] = 4, [DW_EH_PE_sdata8] = 8};
    unsigned size = sizes[encoding % 16];
    in->failed |= size == 0 || (encoding & 0x70) >= DW_EH_PE_aligned;
    uint64_t sign = size && (encoding & DW_EH_PE_signed) ? UINT64_C(1) << (8 * size - 1) : 0;
    return (take_fixed(in, size) ^ sign) - sign;
}

static bool check_instructions(Input in, Layout layout) {
    for (int n_states = 0; in.at < in.end && !in.failed;) {
        uint8_t opcode = *in.at++;
        if (opcode > OPERAND_IN_OPCODE) {
            if ((opcode & ~OPERAND_IN_OPCODE) == DW_CFA_offset)
                take_leb(&in, false);
            continue;
        }
        n_states += (opcode == DW_CFA_remember_state) - (opcode == DW_CFA_restore_state);
        if (!operands[opcode] || n_states < 0)
            return true; /* libdw goes no further either */
        in.failed = n_states > CFI_STATES_MAX;
        for (const char *kind = operands[opcode]; *kind; kind++) {
            uint64_t number = *kind == 'a'             ? take_pointer(&in, layout.address_encoding)
                              : g_ascii_isdigit(*kind) ? take_fixed(&in, (size_t)(*kind - '0'))
                                                       : take_leb(&in, false);
            take(&in, *kind == 'b' ? number : 0);
            in.failed |= (*kind == 'r' && number > CFI_REGISTER_NUMBER_MAX) ||
                         (*kind == 'b' && number > CFI_EXPRESSION_MAX_BYTES);
        }
    }
    return !in.failed;
}

/* `in` starts at the version. */
static bool check_cie(Input in, Layout *layout) {
    uint64_t version = take_fixed(&in, 1);
    const char *letters = take_string(&in);
    if (!letters || strlen(letters) > AUGMENTATION_LETTERS_MAX || (*letters && *letters != 'z'))
        return false;
    take(&in, version >= 4 ? 2 : 0); /* the sizes of an address and a segment */
    take_leb(&in, false);            /* the units of code and data */
    take_leb(&in, true);
    take(&in, version == 1); /* the return register */
    if (version != 1)
        take_leb(&in, false);

    *layout = (Layout){DW_EH_PE_absptr, *letters == 'z'};
    const uint8_t *bytes = take(&in, layout->has_augmentation ? take_leb(&in, false) : 0);
    Input data = {bytes ? bytes : in.at, in.at, false};
    for (; *letters; letters++) {
        uint8_t encoding = strchr("LPR", *letters) ? (uint8_t)take_fixed(&data, 1) : 0;
        if (*letters == 'P')
            take_pointer(&data, encoding);
        else if (*letters == 'R')
            layout->address_encoding = encoding;
    }
    return !data.failed && check_instructions(in, *layout);
}

typedef struct {
    Input rest;
    uint64_t next, cie; /* offsets; a CIE's `cie` is its own */
    bool is_cie;
} Entry;

/* False at a terminator, and where no entry fits. dwarf_next_cfi() cannot be asked: it reads past
 * the end of a damaged CIE. */
static bool read_entry(Check *check, uint64_t offset, Entry *entry) {
    const uint8_t *start = check->frames.bytes;
    Input in = {start, start + check->frames.size, false};
    take(&in, offset);
    uint8_t id_size;
    uint64_t length = take_length(&in, &id_size);
    const uint8_t *body = take(&in, length);
    if (in.failed || length <= id_size)
        return false;
    entry->rest = (Input){body, in.at, false};
    uint64_t distance = take_fixed(&entry->rest, id_size);
    entry->next = (uint64_t)(in.at - start);
    entry->is_cie = distance == 0;
    entry->cie = entry->is_cie ? offset : (uint64_t)(body - start) - distance;
    return true;
}

static bool spend(Check *check, const Entry *entry) {
    check->bytes_left -= entry->rest.end - entry->rest.at;
    return check->bytes_left >= 0;
}

/* Checks the entry's CIE, unless that has been done, and the entry itself. */
static bool check_entry(Check *check, uint64_t offset, const Entry *entry) {
    Layout *layout = g_hash_table_lookup(check->layouts, GSIZE_TO_POINTER(entry->cie));
    if (!layout) {
        Entry cie;
        if (!read_entry(check, entry->cie, &cie) || !cie.is_cie)
            return true; /* libdw has no use for it either */
        layout = g_new(Layout, 1);
        g_hash_table_insert(check->layouts, GSIZE_TO_POINTER(entry->cie), layout);
        if (g_hash_table_size(check->layouts) > CFI_ENTRIES_MAX || !spend(check, &cie) ||
            !check_cie(cie.rest, layout))
            return false;
    }
    if (entry->is_cie)
        return true;
    Input in = entry->rest;
    Range code = {.number = (guint)offset};
    if ((layout->address_encoding & 0x70) == DW_EH_PE_pcrel)
        code.start = check->frames.address + (uint64_t)(in.at - check->frames.bytes);
    code.start += take_pointer(&in, layout->address_encoding);
    code.end = code.start + take_pointer(&in, layout->address_encoding);
    if (check->described && check->described->len < DESCRIBED_MAX)
        g_array_append_val(check->described, code);
    take(&in, layout->has_augmentation ? take_leb(&in, false) : 0);
    return spend(check, entry) && check_instructions(in, *layout);
}

static bool check_once(Check *check, uint64_t offset, const Entry *entry) {
    bool visited = check->visited[offset / 8] & 1 << offset % 8;
    check->visited[offset / 8] |= 1 << offset % 8;
    return visited || check_entry(check, offset, entry);
}

/* `usable` is whether libdw will search it. Otherwise it keeps each entry that it goes past. */
static bool check_search_table(Check *check, CfiBytes header, bool *usable) {
    Input in = {header.bytes, header.bytes + header.size, false};
    const uint8_t *start = take(&in, 4);
    if (!start || start[2] == DW_EH_PE_omit || start[3] == DW_EH_PE_omit)
        return true;
    uint8_t encoding = start[3];
    if ((start[1] & 0xf0) != DW_EH_PE_pcrel || (start[2] & 0xf0) != DW_EH_PE_absptr ||
        (encoding & 0xf0) != DW_EH_PE_datarel)
        return false;
    uint64_t frames_address = header.address + 4 + take_pointer(&in, start[1]);
    uint64_t n = take_pointer(&in, start[2]);
    *usable = start[0] == 1 && frames_address == check->frames.address && n > 0;
    for (; n > 0 && !in.failed; n--) {
        take_pointer(&in, encoding);
        uint64_t offset = header.address + take_pointer(&in, encoding) - check->frames.address;
        Entry entry;
        in.failed |= read_entry(check, offset, &entry) && !check_once(check, offset, &entry);
    }
    return !in.failed;
}

bool cfi_check(CfiBytes header, CfiBytes frames, GArray *described) {
    g_autofree uint8_t *visited = g_malloc0(frames.size / 8 + 1);
    g_autoptr(GHashTable) layouts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Check check = {frames, visited, layouts, (int64_t)frames.size, described};
    uint64_t n_entries = 0;
    Entry entry;
    for (uint64_t offset = 0; read_entry(&check, offset, &entry); offset = entry.next, n_entries++)
        if (!check_once(&check, offset, &entry))
            return false;
    bool searchable = false;
    return check_search_table(&check, header, &searchable) &&
           (searchable || n_entries <= CFI_ENTRIES_MAX);
}
