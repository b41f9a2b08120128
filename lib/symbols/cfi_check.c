#include "lib/symbols/cfi_check.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <glib.h>

#include "lib/symbols/dwarf_input.h"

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
    Elf_Data data;
    uint8_t *visited;    /* a bit for each offset */
    GHashTable *layouts; /* from a CIE's offset */
    int64_t bytes_left;  /* entries that overlap would be gone through again and again */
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
            in.failed |= *kind == 'r' && number > CFI_REGISTER_NUMBER_MAX;
        }
    }
    return !in.failed;
}

static bool check_cie(const Dwarf_CIE *cie, Layout *layout) {
    *layout = (Layout){DW_EH_PE_absptr, cie->augmentation[0] == 'z'};
    if (!layout->has_augmentation && cie->augmentation[0] != '\0')
        return false;
    Input in = {cie->augmentation_data, cie->augmentation_data + cie->augmentation_data_size,
                false};
    for (const char *letter = cie->augmentation; *letter; letter++) {
        uint8_t encoding = strchr("LPR", *letter) ? (uint8_t)take_fixed(&in, 1) : 0;
        if (*letter == 'P')
            take_pointer(&in, encoding);
        else if (*letter == 'R')
            layout->address_encoding = encoding;
    }
    return !in.failed &&
           check_instructions(
               (Input){cie->initial_instructions, cie->initial_instructions_end, false}, *layout);
}

/* `next` is `offset` if the length there is unusable, and past the data after the last entry. */
static bool read_entry(Check *check, Dwarf_Off offset, Dwarf_Off *next, Dwarf_CFI_Entry *entry) {
    static const unsigned char ident[EI_NIDENT] = {
        [EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB};
    *next = offset;
    int outcome = dwarf_next_cfi(ident, &check->data, true, offset, next, entry);
    if (outcome <= 0)
        check->bytes_left -= (int64_t)(*next - offset);
    return outcome == 0;
}

static bool check_fde(Check *check, const Dwarf_FDE *fde) {
    Layout *layout = g_hash_table_lookup(check->layouts, GSIZE_TO_POINTER(fde->CIE_pointer));
    if (!layout) {
        Dwarf_CFI_Entry entry;
        Dwarf_Off next;
        if (!read_entry(check, fde->CIE_pointer, &next, &entry) || !dwarf_cfi_cie_p(&entry))
            return true; /* libdw has no use for it either */
        layout = g_new(Layout, 1);
        g_hash_table_insert(check->layouts, GSIZE_TO_POINTER(fde->CIE_pointer), layout);
        if (!check_cie(&entry.cie, layout))
            return false;
    }
    Input in = {fde->start, fde->end, false};
    take_pointer(&in, layout->address_encoding); /* the start and size of its code */
    take_pointer(&in, layout->address_encoding);
    take(&in, layout->has_augmentation ? take_leb(&in, false) : 0);
    return check_instructions(in, *layout);
}

static bool check_entry(Check *check, Dwarf_Off offset, Dwarf_Off *next) {
    *next = offset;
    if (offset >= check->data.d_size || check->visited[offset / 8] & 1 << offset % 8)
        return true;
    check->visited[offset / 8] |= 1 << offset % 8;
    Dwarf_CFI_Entry entry;
    bool is_fde = read_entry(check, offset, next, &entry) && !dwarf_cfi_cie_p(&entry);
    return check->bytes_left >= 0 && (!is_fde || check_fde(check, &entry.fde));
}

static bool check_search_table(Check *check, CfiBytes header, uint64_t frames_address) {
    Input in = {header.bytes, header.bytes + header.size, false};
    const uint8_t *start = take(&in, 4);
    if (!start || start[2] == DW_EH_PE_omit || start[3] == DW_EH_PE_omit)
        return true;
    uint8_t encoding = start[3];
    if ((start[2] & 0xf0) != DW_EH_PE_absptr || (encoding & 0xf0) != DW_EH_PE_datarel)
        return false;
    take_pointer(&in, start[1]); /* where .eh_frame is */
    for (uint64_t n = take_pointer(&in, start[2]); n > 0 && !in.failed; n--) {
        take_pointer(&in, encoding);
        Dwarf_Off offset = header.address + take_pointer(&in, encoding) - frames_address, next;
        in.failed |= !check_entry(check, offset, &next);
    }
    return !in.failed;
}

bool cfi_check(CfiBytes header, CfiBytes frames) {
    g_autofree uint8_t *visited = g_malloc0(frames.size / 8 + 1);
    g_autoptr(GHashTable) layouts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    /* A CIE is read in its turn, and again for its first FDE. */
    Check check = {{.d_buf = (void *)frames.bytes, .d_size = frames.size},
                   visited,
                   layouts,
                   2 * (int64_t)frames.size};
    for (Dwarf_Off offset = 0, next;; offset = next) {
        if (!check_entry(&check, offset, &next))
            return false;
        if (next == offset)
            return check_search_table(&check, header, frames.address);
    }
}
