/* The second stage: names each image's offsets in rising order, and sums them into rows. */
#include <malloc.h>

#include "lib/base/hash.h"
#include "lib/base/parallel.h"
#include "lib/query/runtime_functions.h"
#include "lib/query/stages.h"
#include "lib/query/totals.h"
#include "lib/select/image_notes.h"
#include "lib/select/symbol_verdicts.h"

#define IMAGES_BETWEEN_TRIMS 256

typedef struct {
    QueryRun *run;
    bool by[N_KEYS];
    bool by_offset;
    GHashTable *rows;      /* a set of Row */
    GHashTable *functions; /* linker name -> Function, for KEY_SYMBOL */
    GHashTable *own;       /* Symbol -> Function, for KEY_EACH_SYMBOL and addresses; of one image */
    GHashTable *loops;     /* the finder's Loop -> the profile's; of one image */
    Row *row;              /* the last one used */
    ImageNotes *notes;
    bool selects_inlined;
    bool is_surveying;
    uint64_t dropped; /* of the selected samples */
    GArray *jobs;     /* Job */
    const char *verb;
    GError *change; /* an archive was replaced before its names were read */
} Naming;

/* An image whose names are opened ahead, on another thread. */
typedef struct {
    ImageSums *sums;
    GPtrArray *sites; /* or NULL */
    ImageNames *names;
    GPtrArray *warnings;
    GError *failure;
} Job;

/* One image being named, and what is known of the latest offset. */
typedef struct {
    Image *image;
    const OffsetSums *sums;
    ImageNames *names;
    const SymbolIndex *index;
    void *loops; /* what the finder opened, or NULL */
    const Symbol *symbol;
    const Symbol *bounds; /* the symbol, or else those of an unnamed function, or NULL */
    bool is_function_selected, selected; /* the second also for what is inlined there */
    Place place;
} Position;

static Row *row_of(Naming *naming, const Place *place, const Cell *cell) {
    Profile *profile = naming->run->profile;
    Row key = {profile->origins->pdata[cell->origin], *place};
    if (!naming->row || !row_equal(naming->row, &key))
        naming->row = g_hash_table_lookup(naming->rows, &key);
    if (!naming->row) {
        size_t n_amounts = (size_t)profile->events->len << naming->by[KEY_LOOP];
        naming->row = g_malloc0(sizeof key + n_amounts * sizeof(Amount));
        *naming->row = key;
        g_ptr_array_add(profile->rows, naming->row);
        g_hash_table_add(naming->rows, naming->row);
    }
    return naming->row;
}

static void add_to_row(Naming *naming, const Place *place, const Cell *cell) {
    Profile *profile = naming->run->profile;
    amount_add(&row_of(naming, place, cell)->amounts[cell->event], cell->amount);
    Event *event = profile_event(profile, cell->event);
    amount_add(&event->selected, cell->amount);
    if (cell->amount.dropped)
        event->heaviest = MAX(event->heaviest, amount_dispersion(cell->amount));
    if (!naming->by[KEY_LOOP])
        return;
    Place around = *place;
    do {
        Amount *totals = row_of(naming, &around, cell)->amounts + profile->events->len;
        amount_add(&totals[cell->event], cell->amount);
        around.loop = around.loop ? around.loop->parent : NULL;
    } while (around.loop);
}

/* An inlined function has no `symbol`, and one that is an address no `name`. */
static Function *function_of(Naming *naming, const Image *image, const Symbol *symbol,
                             const char *name) {
    bool each = naming->by[KEY_EACH_SYMBOL];
    if (!name && (!symbol || (each && !naming->run->query->with_address_functions)))
        return NULL;
    bool shared = name && (!each || !symbol);
    Function *function = shared ? g_hash_table_lookup(naming->functions, name)
                                : g_hash_table_lookup(naming->own, symbol);
    Profile *profile = naming->run->profile;
    if (!function) {
        function = g_new0(Function, 1);
        function->linker_name = name ? g_string_chunk_insert(profile->names, name) : "";
        function->is_address = !name;
        g_ptr_array_add(profile->functions, function);
        if (!name)
            g_ptr_array_add(profile->address_functions, function);
        if (shared)
            g_hash_table_insert(naming->functions, (char *)function->linker_name, function);
        else if (!name || naming->run->stacks || naming->by[KEY_LOOP])
            g_hash_table_insert(naming->own, (Symbol *)symbol, function);
    }
    if (symbol && !function->image) {
        function->image = image;
        function->address = symbol->address;
        function->size = symbol->size;
    }
    return function;
}

/* Sets the symbol and the bounds. Returns whether they have changed. */
static bool find_function(Position *at, uint64_t offset, uint64_t *address, bool *has_address) {
    const Symbol *before = at->bounds;
    *address = offset;
    *has_address = at->index ? symbol_index_address(at->index, offset, address)
                             : at->image->kind == IMAGE_UNVERIFIED;
    if (!at->index || !*has_address) {
        at->symbol = at->bounds = NULL;
    } else if (!at->symbol || *address - at->symbol->address >= at->symbol->size) {
        at->symbol = symbol_index_find(at->index, *address);
        at->bounds = at->symbol ?: symbol_index_find_unnamed(at->index, *address);
    }
    return at->bounds != before;
}

static const char *name_of(const Position *at, const Symbol *symbol) {
    return at->index && symbol ? symbol_index_name(at->index, symbol) : NULL;
}

static bool selects_function(const Naming *naming, const Position *at) {
    FunctionFacts facts = image_function_facts(at->image, name_of(at, at->symbol), at->bounds);
    return filter_keeps_function(naming->run->filters[SELECT_SYMBOL], &facts);
}

static bool selects_inlined(const Naming *naming, const Position *at, uint64_t address) {
    if (!naming->selects_inlined)
        return false;
    SourceLine frames[LINE_MAX_FRAMES];
    size_t n = image_names_expand_frame(at->names, at->symbol, address, frames);
    bool selects = false;
    for (size_t i = 0; i + 1 < n; i++)
        selects |=
            filter_keeps_function(naming->run->filters[SELECT_SYMBOL],
                                  &(FunctionFacts){.name = frames[i].function, .is_inlined = true});
    return selects;
}

static void enter_function(Naming *naming, Position *at) {
    at->is_function_selected = selects_function(naming, at);
    bool by_symbol = naming->by[KEY_SYMBOL] || naming->by[KEY_EACH_SYMBOL];
    bool wanted = (at->is_function_selected || (naming->selects_inlined && at->symbol)) &&
                  (by_symbol || naming->by[KEY_FUNCTION]);
    Function *function =
        wanted ? function_of(naming, at->image, at->bounds, name_of(at, at->symbol)) : NULL;
    at->place.function = by_symbol ? function : NULL;
    at->place.source_function = naming->by[KEY_FUNCTION] ? function : NULL;
}

static void set_line(const Naming *naming, Place *place, SourceLine line) {
    bool known = line.file && line.line;
    place->line = known ? line.line : 0;
    if (!known || g_strcmp0(place->file, line.file) != 0)
        place->file = profile_intern(naming->run->profile, known ? line.file : NULL);
}

static SourceLine line_at(const Position *at, uint64_t address, bool has_address) {
    return at->names && has_address ? image_names_line(at->names, address) : (SourceLine){0};
}

static const Loop *keep_loop(Naming *naming, const Loop *found) {
    if (!found || !found->depth)
        return found;
    Loop *loop = g_hash_table_lookup(naming->loops, found);
    if (!loop) {
        loop = g_memdup2(found, sizeof *found);
        loop->parent = keep_loop(naming, found->parent);
        loop->file = profile_intern(naming->run->profile, found->file);
        g_ptr_array_add(naming->run->profile->loops, loop);
        g_hash_table_insert(naming->loops, (Loop *)found, loop);
    }
    return loop;
}

/* A loop that runs through a function's cold part is still one row, and that function's. */
static void enter_loop(Naming *naming, Position *at, uint64_t address) {
    const Loop *loop = at->place.loop =
        at->loops && at->symbol
            ? keep_loop(naming, naming->run->query->loops->find(at->loops, address))
            : NULL;
    const Symbol *owner =
        loop && loop->depth ? symbol_index_find(at->index, loop->function) : at->symbol;
    const char *name = name_of(at, owner);
    if (name && (naming->by[KEY_SYMBOL] || naming->by[KEY_EACH_SYMBOL]))
        at->place.function = function_of(naming, at->image, owner, name);
}

static void move_to(Naming *naming, Position *at, uint64_t offset, bool first) {
    uint64_t address;
    bool has_address;
    if (find_function(at, offset, &address, &has_address) || first)
        enter_function(naming, at);
    at->selected = selects_inlined(naming, at, address) || at->is_function_selected;
    if (naming->by[KEY_ADDRESS]) {
        at->place.has_address = has_address;
        at->place.address = has_address ? address : 0;
    }
    if (naming->by[KEY_LINE] && at->selected)
        set_line(naming, &at->place, line_at(at, address, has_address));
    if (naming->by[KEY_LOOP] && at->selected)
        enter_loop(naming, at, address);
}

/* For a frame that stands for a real function and all that is inlined in it. */
static uint32_t start_line_at(const Position *at, uint64_t address, const char *file) {
    SourceLine lines[LINE_MAX_FRAMES];
    size_t n = file ? image_names_inlined(at->names, address, lines, LINE_MAX_FRAMES) : 0;
    return n > 0 && lines[n - 1].file == file ? lines[n - 1].start_line : 0;
}

static void name_function_site(Naming *naming, Site *site) {
    bool inlined = frame_is_inlined(&(Frame){.offset = site->offset});
    Place place = runtime_functions_place(naming->run->profile, site->offset, naming->by[KEY_LINE]);
    if (!inlined || naming->run->query->stacks == FRAMES_INLINED)
        sites_add_frame(naming->run->sites, site, &place, inlined, place.function->first_line);
}

static void name_site(Naming *naming, Position *at, Site *site) {
    uint64_t address;
    bool has_address;
    find_function(at, site->offset, &address, &has_address);
    site->selected =
        site->is_leaf && (selects_function(naming, at) || selects_inlined(naming, at, address));

    bool expands = naming->run->query->stacks == FRAMES_INLINED;
    SourceLine lines[LINE_MAX_FRAMES];
    size_t n = expands ? image_names_expand_frame(at->names, at->symbol, address, lines) : 0;
    bool wants_starts = naming->by[KEY_LINE] && naming->by[KEY_ADDRESS];
    if (n == 0) {
        lines[n++] = line_at(at, address, has_address && naming->by[KEY_LINE]);
        lines->start_line = wants_starts ? start_line_at(at, address, lines->file) : 0;
    }

    Place place = {.image = at->image, .has_address = has_address && naming->by[KEY_ADDRESS]};
    place.address = place.has_address ? address : 0;
    for (size_t i = n; i-- > 0;) {
        bool inlined = i < n - 1;
        place.function = inlined
                             ? function_of(naming, NULL, NULL, lines[i].function)
                             : function_of(naming, at->image, at->bounds, name_of(at, at->symbol));
        place.source_function = place.function;
        if (naming->by[KEY_LINE])
            set_line(naming, &place, lines[i]);
        sites_add_frame(naming->run->sites, site, &place, inlined,
                        wants_starts ? lines[i].start_line : 0);
    }
}

static int compare_sites(const void *a, const void *b) {
    return ORDER((*(Site *const *)a)->offset, (*(Site *const *)b)->offset);
}

static void name_sites(Naming *naming, Position *at, GPtrArray *sites) {
    g_ptr_array_sort(sites, compare_sites);
    for (guint i = 0; i < sites->len; i++)
        if (at->image->language)
            name_function_site(naming, sites->pdata[i]);
        else
            name_site(naming, at, sites->pdata[i]);
}

/* These two rows stand for samples that nobody meant to name. */
static bool should_have_names(const Image *image) {
    return image->kind != IMAGE_LABEL ||
           (g_strcmp0(image->path, "[other]") != 0 && g_strcmp0(image->path, "[outside]") != 0);
}

static void name_cell(Naming *naming, const Position *at, Cell cell, bool counts_unnamed) {
    bool has_row = cell.origin != ORIGIN_OF_OFFSETS, is_named = at->symbol;
    Place place = at->place;
    if (has_row && cell.origin & CONTEXT_FLAG) {
        const Context *context = numbering_key(naming->run->contexts, cell.origin & ~CONTEXT_FLAG);
        is_named =
            context_apply(context, naming->run->query, naming->run->profile, is_named, &place);
        cell.origin = context->origin;
        naming->run->profile->interpreted += cell.amount.samples;
    }
    if (has_row) {
        at->image->samples += cell.amount.samples;
        naming->dropped += cell.amount.dropped;
    }
    if (has_row && !naming->run->query->images_only)
        add_to_row(naming, &place, &cell);
    if ((naming->by_offset || !has_row) && !is_named && counts_unnamed)
        at->image->unnamed += cell.amount.samples;
}

static void name_cells(Naming *naming, Position *at) {
    const Cell *cells = at->sums->cells;
    bool counts_unnamed = should_have_names(at->image);
    for (size_t i = 0; i < at->sums->n_cells; i++) {
        const Cell *cell = &cells[i];
        if (cell == cells || cell->offset != cell[-1].offset)
            move_to(naming, at, cell->offset, cell == cells);
        if (at->selected)
            name_cell(naming, at, *cell, counts_unnamed);
    }
}

static void name_cells_by_loop(Naming *naming, Position *at, const LoopFinder *finder) {
    g_autoptr(GError) failure = NULL;
    at->loops = finder->open(at->image, at->names, &failure);
    name_cells(naming, at);
    g_hash_table_remove_all(naming->loops);
    if (at->loops)
        finder->close(g_steal_pointer(&at->loops));
    if (failure) {
        g_prefix_error(&failure, "its loops are unknown: ");
        image_notes_add(naming->notes, at->image, at->image->samples, failure->message);
    }
}

/* Shows the filter of symbols every name that has samples. */
static void survey_cells(Naming *naming, Position *at) {
    for (size_t i = 0; i < at->sums->n_cells; i++) {
        uint64_t address;
        bool has_address;
        if (find_function(at, at->sums->cells[i].offset, &address, &has_address) || i == 0)
            selects_function(naming, at);
        selects_inlined(naming, at, address);
    }
}

static void open_image(size_t number, void *data) {
    const Naming *naming = data;
    const Query *query = naming->run->query;
    Job *job = &g_array_index(naming->jobs, Job, number);
    NameUse use = naming->by[KEY_LOOP] ? NAMES_OF_ALL_CODE : NAMES_OF_SAMPLES;
    image_sums_finish(job->sums);
    job->warnings = g_ptr_array_new_with_free_func(g_free);
    if (naming->by_offset || !(query->images_only || naming->run->profile->lacks_unnamed))
        job->names = image_open_names_for(job->sums->image, use, &query->names, job->warnings,
                                          &job->failure);
}

static gboolean is_native_row(void *row, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *data) {
    return ((const Row *)row)->place.image->language == LANGUAGE_NATIVE;
}

static void name_image(size_t number, void *data) {
    Naming *naming = data;
    const Query *query = naming->run->query;
    const Job *job = &g_array_index(naming->jobs, Job, number);
    Image *image = job->sums->image;
    g_autoptr(ImageNames) names = job->names;
    g_autoptr(GError) failure = job->failure;
    GPtrArray *warnings = naming->run->profile->warnings;
    query_progress(naming->run, "naming", (double)number / naming->jobs->len);
    if (error_is(failure, ERROR_CHANGED) && !naming->change)
        naming->change = g_steal_pointer(&failure);
    Position at = {.image = image,
                   .sums = &job->sums->offsets,
                   .names = names,
                   .index = names ? image_names_index(names) : NULL,
                   .place.image = naming->by[KEY_IMAGE] ? image : NULL};
    if (naming->is_surveying) {
        survey_cells(naming, &at);
        g_ptr_array_unref(job->warnings);
        return;
    }
    g_ptr_array_extend_and_steal(warnings, job->warnings);
    if (naming->by[KEY_LOOP] && query->loops)
        name_cells_by_loop(naming, &at, query->loops);
    else
        name_cells(naming, &at);
    offset_sums_clear(&job->sums->offsets);
    /* Rows cannot take the place of sums that lay in another thread's heap. */
    if ((number + 1) % IMAGES_BETWEEN_TRIMS == 0)
        malloc_trim(0);
    if (failure)
        g_ptr_array_add(warnings,
                        g_strdup_printf("%s is %s without names: %s", image->path ?: UNKNOWN_NAME,
                                        naming->verb, failure->message));
    const char *notice = names && naming->by_offset ? image_names_notice(names) : NULL;
    bool wants_lines =
        (naming->by[KEY_LINE] && !query_rows_have_functions(query)) || naming->by[KEY_LOOP];
    if (notice && notice != image_names_fault(names))
        image_notes_add(naming->notes, image, wants_lines ? image->samples : image->unnamed,
                        notice);
    /* Last, so that the want of DWARF is no news to those who asked for no lines. */
    if (job->sites)
        name_sites(naming, &at, job->sites);
    image->layout = query->stacks && at.index ? symbol_index_new_like(at.index) : NULL;
    image_warn(naming->run->profile->notices, image, names ? image_names_fault(names) : NULL);
    image_warn(warnings, image, names ? image_names_doubt(names) : NULL);
    g_hash_table_remove_all(naming->own);
    if (naming->by[KEY_IMAGE]) { /* no later image will add to these rows, but to a language's */
        g_hash_table_foreach_remove(naming->rows, is_native_row, NULL);
        g_hash_table_remove_all(naming->functions);
    }
}

static void name_images(Naming *naming, bool surveying) {
    QueryRun *run = naming->run;
    const GPtrArray *images = run->profile->catalog.images;
    g_autoptr(GArray) jobs = naming->jobs = g_array_new(FALSE, FALSE, sizeof(Job));
    for (guint i = 0; i < images->len; i++) {
        Image *image = images->pdata[i];
        Job job = {.sites = run->sites && !surveying ? sites_of_image(run->sites, image) : NULL};
        job.sums = job.sites ? query_sums(run, image) : *image_slot(run->sums, image);
        if (job.sites || (job.sums && job.sums->offsets.n_cells))
            g_array_append_val(jobs, job);
    }
    naming->is_surveying = surveying;
    parallel_run((ParallelJobs){.prepare = open_image, .finish = name_image, .data = naming},
                 jobs->len);
}

bool query_name(QueryRun *run, const char *verb, GError **error) {
    g_autoptr(GHashTable) rows = g_hash_table_new(row_hash, row_equal);
    g_autoptr(GHashTable) functions = g_hash_table_new(hash_text, g_str_equal);
    g_autoptr(GHashTable) own = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) loops = g_hash_table_new(NULL, NULL);
    g_autoptr(ImageNotes) notes = image_notes_new();
    Naming naming = {.run = run,
                     .verb = verb,
                     .by_offset = query_rows_need_offsets(run),
                     .rows = rows,
                     .functions = functions,
                     .own = own,
                     .loops = loops,
                     .notes = notes,
                     .selects_inlined = filter_selects_inlined(run->filters[SELECT_SYMBOL])};
    for (size_t i = 0; i < run->query->keys.n; i++)
        naming.by[run->query->keys.at[i]] = true;

    Profile *profile = run->profile;
    const GPtrArray *images = profile->catalog.images;
    if (filter_needs_survey(run->filters[SELECT_SYMBOL]))
        name_images(&naming, true);
    name_images(&naming, false);
    for (guint i = 0; i < images->len; i++) {
        const Image *image = images->pdata[i];
        profile->selected += image->samples;
        profile->unnamed += profile->lacks_unnamed ? 0 : image->unnamed;
    }
    profile->kept = profile->selected - naming.dropped;
    for (guint e = 0; selection_has_exact_total(&run->query->selection) && e < profile->events->len;
         e++)
        profile_event(profile, e)->selected.extra_variance = 0;
    runtime_functions_label(profile, profile->runtime_functions);
    image_notes_tell(notes, profile->selected, profile->notices);
    if (naming.change)
        g_propagate_error(error, naming.change);
    return !naming.change;
}

bool query_name_sites(Profile *profile, Sites *sites, const NameOptions *options, const char *verb,
                      GError **error) {
    g_autoptr(GPtrArray) sums = g_ptr_array_new_with_free_func((GDestroyNotify)image_sums_free);
    Query query = {.stacks = FRAMES_INLINED, .names = *options};
    QueryRun run = {&query, profile, profile->filters, .sums = sums, .sites = sites};
    bool is_named = query_name(&run, verb, error);
    profile_label_addresses(profile);
    return is_named;
}
