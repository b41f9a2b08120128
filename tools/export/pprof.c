/* pprof's gzipped protocol buffer. Messages that follow each other read as one, with their lists
 * joined, so each string, function, location and sample is written when it is first met. Ids count
 * up from 1 in that order, as some readers require. */
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "lib/base/hash.h"
#include "lib/base/numbering.h"
#include "lib/base/text.h"
#include "tools/export/export.h"
#include "tools/export/pprof.pb-c.h"
#include "tools/report/report.h"

#define MOST_LABELS 12

/* A real frame with some of those that are inlined in it. */
typedef struct {
    uint32_t frame; /* the innermost */
    uint32_t outer; /* the location without that frame; 0 if it is the real one */
} Location;

typedef struct {
    const Profile *profile;
    gzFile file;
    GByteArray *bytes;
    GHashTable *strings;  /* -> its index */
    Numbering *functions; /* Place, with its start for a line, and no address */
    Numbering *locations; /* Location */
    uint32_t *nodes;      /* the location of each */
    Numbering *written;   /* uint64_t: a location's number, by its id */
    uint32_t *mappings;   /* the id of each image's */
} Encoder;

static void put(const Encoder *encoder, Pprof__Profile piece) {
    piece.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
    g_byte_array_set_size(encoder->bytes, (guint)pprof__profile__get_packed_size(&piece));
    gzfwrite(encoder->bytes->data, 1, pprof__profile__pack(&piece, encoder->bytes->data),
             encoder->file);
}

static int64_t string_of(const Encoder *encoder, const char *text) {
    void *known;
    text = text ?: "";
    if (g_hash_table_lookup_extended(encoder->strings, text, NULL, &known))
        return GPOINTER_TO_UINT(known);
    guint index = g_hash_table_size(encoder->strings);
    g_hash_table_insert(encoder->strings, g_strdup(text), GUINT_TO_POINTER(index));
    g_autofree char *printable = text_printable(text);
    put(encoder, (Pprof__Profile){.n_strings = 1, .strings = &printable});
    return index;
}

static Pprof__ValueType put_value_type(const Encoder *encoder, const char *name, const char *unit) {
    Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
    type.type_string = string_of(encoder, name);
    type.unit_string = string_of(encoder, unit);
    put(encoder, (Pprof__Profile){.n_value_types = 1, .value_types = &(Pprof__ValueType *){&type}});
    return type;
}

static void put_events(const Encoder *encoder) {
    const Profile *profile = encoder->profile;
    if (profile->events->len <= 1)
        put_value_type(encoder, "samples", "count");
    for (guint e = 0; e < profile->events->len; e++) {
        const Event *event = profile_event(profile, e);
        g_autofree char *samples = g_strconcat(event->name, "-samples", NULL);
        if (profile->events->len > 1)
            put_value_type(encoder, samples, "count");
        Pprof__ValueType type = put_value_type(
            encoder, event->name,
            event_counts_time(event->name) || g_str_equal(event->name, WAIT_EVENT) ? "nanoseconds"
                                                                                   : "count");
        if (e == 0)
            put(encoder, (Pprof__Profile){.period_type = &type,
                                          .period = (int64_t)event_mean_period(event),
                                          .default_type_string = type.type_string});
    }
}

static void put_head(const Encoder *encoder) {
    string_of(encoder, "");
    put_events(encoder);
    Span span = encoder->profile->coverage.span;
    if (!span_is_empty(span))
        put(encoder,
            (Pprof__Profile){.start_ns = span.from_ns, .duration_ns = (int64_t)span_ns(span)});
    g_auto(GStrv) lines = report_describe_profile(encoder->profile);
    for (char **line = lines; *line; line++) {
        int64_t comment = string_of(encoder, *line);
        put(encoder, (Pprof__Profile){.n_comment_strings = 1, .comment_strings = &comment});
    }
}

/* Addresses are link-time, so a file is mapped where it was linked. */
static void put_mapping(const Encoder *encoder, const Image *image, uint64_t last_address) {
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    const SymbolIndex *layout = image->layout;
    mapping.id = encoder->mappings[image->number];
    mapping.end = last_address + 1;
    for (guint i = 0; layout && i < layout->segments->len; i++) {
        const ImageSegment *segment = &g_array_index(layout->segments, ImageSegment, i);
        if (i == 0 || segment->address < mapping.start) {
            mapping.start = segment->address;
            mapping.file_offset = segment->offset;
        }
        mapping.end = MAX(mapping.end, segment->address + segment->size);
    }
    size_t size = 0;
    const uint8_t *id =
        layout && layout->build_id ? g_bytes_get_data(layout->build_id, &size) : NULL;
    g_autoptr(GString) hex = g_string_new(NULL);
    for (size_t i = 0; i < size; i++)
        g_string_append_printf(hex, "%02x", id[i]);
    mapping.path_string = string_of(encoder, image->path ?: UNKNOWN_NAME);
    mapping.build_id_string = string_of(encoder, hex->str);
    /* Or pprof would look for names in whatever file is at that path today. */
    mapping.has_functions = mapping.has_files = mapping.has_lines = mapping.has_inlined = true;
    put(encoder, (Pprof__Profile){.n_mappings = 1, .mappings = &(Pprof__Mapping *){&mapping}});
}

static void put_mappings(const Encoder *encoder) {
    const Stacks *stacks = encoder->profile->stacks;
    g_autofree uint64_t *last = g_new0(uint64_t, encoder->profile->catalog.images->len);
    for (guint i = 0; i < stacks->frames->len; i++) {
        const Place *place = &((const NamedFrame *)stacks->frames->pdata[i])->place;
        last[place->image->number] = MAX(last[place->image->number], place->address);
    }
    g_autoptr(GPtrArray) images = profile_shown_images(encoder->profile);
    for (guint i = 0; i < images->len; i++) {
        const Image *image = images->pdata[i];
        encoder->mappings[image->number] = i + 1;
        put_mapping(encoder, image, last[image->number]);
    }
}

static uint32_t function_of(const Encoder *encoder, const NamedFrame *frame) {
    const Place *place = &frame->place;
    uint32_t known = numbering_size(encoder->functions);
    const char *file = place->image->language ? place->function->file : place->file;
    Place key = {.image = place->image,
                 .function = place->function,
                 .file = file,
                 .line = frame->start_line};
    uint32_t number = numbering_add(encoder->functions, &key);
    if (number <= known)
        return number;
    g_autofree char *name = place_name(place);
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.id = number;
    function.name_string = string_of(encoder, name);
    /* pprof takes a name that equals the linker's for C++, and drops what it has in brackets. */
    if (place->function && !g_str_equal(name, place->function->linker_name))
        function.linker_name_string = string_of(encoder, place->function->linker_name);
    function.file_string = string_of(encoder, file);
    function.start_line = frame->start_line;
    put(encoder, (Pprof__Profile){.n_functions = 1, .functions = &(Pprof__Function *){&function}});
    return number;
}

static void put_location(const Encoder *encoder, uint32_t number, uint64_t id) {
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = id;
    while (number) {
        const Location *at = numbering_key(encoder->locations, number);
        const NamedFrame *frame = encoder->profile->stacks->frames->pdata[at->frame];
        Pprof__Line line = PPROF__LINE__INIT;
        line.function = function_of(encoder, frame);
        line.line = frame->place.line;
        g_ptr_array_add(lines, g_memdup2(&line, sizeof line));
        location.mapping = encoder->mappings[frame->place.image->number];
        location.address = frame->place.address;
        number = at->outer;
    }
    location.n_lines = lines->len;
    location.lines = (Pprof__Line **)lines->pdata;
    put(encoder, (Pprof__Profile){.n_locations = 1, .locations = &(Pprof__Location *){&location}});
}

static void list_locations(const Encoder *encoder, uint32_t innermost, GArray *locations) {
    const Stacks *stacks = encoder->profile->stacks;
    g_array_set_size(locations, 0);
    bool is_covered = false; /* by the location of the inlined frame within it */
    for (uint32_t number = innermost; number; number = stacks_node(stacks, number)->caller) {
        uint64_t location = encoder->nodes[number];
        if (!is_covered) {
            uint32_t known = numbering_size(encoder->written);
            uint64_t id = numbering_add(encoder->written, &location);
            if (id > known)
                put_location(encoder, (uint32_t)location, id);
            g_array_append_val(locations, id);
        }
        is_covered = stacks_node(stacks, number)->frame->inlined;
    }
}

typedef struct {
    Pprof__Label at[MOST_LABELS], *list[MOST_LABELS];
    size_t n;
} Labels;

static void list_labels(const Encoder *encoder, const Origin *origin, Labels *labels) {
    const struct {
        const char *key, *text;
        int32_t number;
    } all[MOST_LABELS] = {
        {"host", origin->host->name, -1},     {"app", origin->app, -1},
        {"comm", origin->comm, -1},           {"thread_comm", origin->thread_comm, -1},
        {"pid", NULL, origin->pid ?: -1},     {"tid", NULL, origin->tid ?: -1},
        {"cgroup", origin->cgroup, -1},       {"unit", origin->unit, -1},
        {"container", origin->container, -1}, {"job", origin->job, -1},
        {"rank", NULL, origin->rank},         {"state", origin->state, -1}};
    labels->n = 0;
    for (size_t i = 0; i < MOST_LABELS; i++) {
        if (!all[i].text && all[i].number < 0)
            continue;
        Pprof__Label *label = labels->list[labels->n] = &labels->at[labels->n];
        pprof__label__init(label);
        label->key_string = string_of(encoder, all[i].key);
        label->value_string = string_of(encoder, all[i].text);
        label->number = MAX(all[i].number, 0);
        /* pprof drops a zero that has no unit. The key is the unit that it assumes otherwise. */
        label->unit_string = all[i].number == 0 ? label->key_string : 0;
        labels->n++;
    }
}

static void put_samples(const Encoder *encoder) {
    size_t n_values = 2 * (size_t)encoder->profile->events->len;
    g_autoptr(GPtrArray) counts = stacks_counts_by_origin(encoder->profile->stacks);
    g_autoptr(GArray) locations = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autofree int64_t *values = g_new(int64_t, n_values);
    Labels labels = {0};
    for (guint i = 0; i < counts->len; i++) {
        const StackCount *count = counts->pdata[i];
        if (i == 0 || count->origin != ((const StackCount *)counts->pdata[i - 1])->origin)
            list_labels(encoder, count->origin, &labels);
        list_locations(encoder, count->node, locations);
        memset(values, 0, n_values * sizeof *values);
        values[2 * count->event] = (int64_t)count->amount.samples;
        values[2 * count->event + 1] = (int64_t)count->amount.count;
        Pprof__Sample sample = {.base = PROTOBUF_C_MESSAGE_INIT(&pprof__sample__descriptor),
                                .n_locations = locations->len,
                                .locations = (void *)locations->data,
                                .n_values = n_values,
                                .values = values,
                                .n_labels = labels.n,
                                .labels = labels.list};
        put(encoder, (Pprof__Profile){.n_samples = 1, .samples = &(Pprof__Sample *){&sample}});
    }
}

static void put_profile(const Profile *profile, gzFile file) {
    const Stacks *stacks = profile->stacks;
    g_autoptr(Numbering) locations = numbering_new(sizeof(Location));
    g_autofree uint32_t *nodes = g_new0(uint32_t, stacks->nodes->len);
    for (uint32_t i = 1; i < stacks->nodes->len; i++) {
        const StackNode *node = stacks_node(stacks, i);
        Location location = {node->frame->number, node->frame->inlined ? nodes[node->caller] : 0};
        nodes[i] = numbering_add(locations, &location);
    }
    g_autoptr(Numbering) written = numbering_new(sizeof(uint64_t));
    g_autofree uint32_t *mappings = g_new0(uint32_t, profile->catalog.images->len);
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autoptr(GHashTable) strings = g_hash_table_new_full(hash_text, g_str_equal, g_free, NULL);
    g_autoptr(Numbering) functions = numbering_new(sizeof(Place));
    Encoder encoder = {profile,   file,  bytes,   strings, functions,
                       locations, nodes, written, mappings};
    put_head(&encoder);
    put_mappings(&encoder);
    put_samples(&encoder);
}

bool pprof_write(G_GNUC_UNUSED const Query *query, const Profile *profile, FILE *out,
                 GError **error) {
    if (isatty(fileno(out)))
        return FAIL(error, ERROR_USAGE, "pprof's format is binary; add -o FILE, or a pipe");
    for (guint e = 0; e < profile->events->len; e++)
        if (profile_event(profile, e)->selected.count > INT64_MAX)
            return FAIL(error, ERROR_UNSUPPORTED,
                        "pprof cannot count 2^63 events; select fewer hosts or a shorter range");
    gzFile file = gzdopen(fcntl(fileno(out), F_DUPFD_CLOEXEC, 0), "wb");
    if (file)
        put_profile(profile, file);
    return (file && gzclose(file) == Z_OK) || FAIL_ERRNO(error, "cannot write the profile");
}
