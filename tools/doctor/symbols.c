/* The images with the most samples that have no function's name, and what would name them. */
#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/symbols/elf_image.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/packages.h"

#define MOST_IMAGES 10
#define LISTED_PERCENT 0.1
#define WARNED_PERCENT 1.0
#define DEBUG_FILES "give --debug-dir a folder with its debug file, or set DEBUGINFOD_URLS"
#define RUNTIME_FLAGS "node --perf-basic-prof, python -X perf, DOTNET_PerfMapEnabled=1"

typedef struct {
    const char *cause, *remedy;
} Explanation;

static Explanation explain_label(const char *label) {
    static const struct {
        const char *label;
        Explanation explanation;
    } labels[] = {
        {"[anonymous]",
         {"generated code, which has no file",
          "have the runtime write a perf map or a jitdump file (" RUNTIME_FLAGS "); `everprof "
          "report --image '[anonymous]' --by app` says which program it is"}},
        {"[kernel] (restricted)",
         {"the kernel's addresses were hidden",
          "sample as root or with CAP_SYSLOG, and with kernel.kptr_restrict at 1 or less"}},
        {"[kernel] (idle or interrupts)",
         {"the kernel's addresses were hidden",
          "sample as root or with CAP_SYSLOG, and with kernel.kptr_restrict at 1 or less"}},
        {"[unsampled]",
         {"time in the kernel and in brief threads, which takes privilege to sample",
          "run `everprof record` with sudo"}},
        {"[overflow]",
         {"past one of the daemon's caps", "narrow what it keeps with image, app or cgroup"}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
        if (g_strcmp0(label, labels[i].label) == 0)
            return labels[i].explanation;
    return (Explanation){"code that no symbol covers",
                         "`everprof report --symbol '[unknown]' --by app,image` says what ran it"};
}

static Explanation explain(const Image *image) {
    switch (image->kind) {
    case IMAGE_LABEL:
        return explain_label(image->path);
    case IMAGE_JIT:
        return (Explanation){
            "generated code that its runtime had not named at the time",
            "have the perf map or jitdump file written from the start, and keep it until the "
            "program has ended"};
    case IMAGE_UNKNOWN:
        return (Explanation){"addresses in no known mapping",
                             "sample as root, with a ring-memory that loses no records"};
    case IMAGE_UNVERIFIED:
        return (Explanation){"the file could not be read, or had changed",
                             "sample as root, and keep the file in place while it runs"};
    default:
        return (Explanation){"code outside any known function",
                             "`everprof report --by image,address` says where; " DEBUG_FILES};
    }
}

/* Where the image still lies. A package that was upgraded since has another build's symbols. */
static const char *present_path(const Image *image) {
    for (guint i = 0; i < MIN(image->paths->len, MOST_IMAGES); i++) {
        auto_fd int fd = file_open_regular(AT_FDCWD, image->paths->pdata[i]);
        g_autoptr(ElfImage) file = fd >= 0 ? elf_image_open(fd, NULL) : NULL;
        bool has_id;
        if (file && elf_image_has_id(file, &image->id, &has_id, NULL) && has_id)
            return image->paths->pdata[i];
    }
    return NULL;
}

static bool is_stripped(const Patient *patient, const Image *image) {
    g_autoptr(ImageNames) names =
        image->kind == IMAGE_FILE ? image_open_names(image, patient->names, NULL) : NULL;
    return names && image_names_index(names)->coverage < SYMBOLS_FULL;
}

/* Returns the debug package, or NULL. */
static char *advise_on_stripped(const Image *image, Packages *packages, Findings *findings) {
    const char *path = present_path(image);
    bool is_available = false;
    char *package = path ? packages_find_debug(packages, path, &is_available) : NULL;
    if (package)
        findings_advise(findings, "%srun `sudo apt install %s`; or " DEBUG_FILES,
                        is_available ? "" : "add the debug archive (debian-debug) to apt and ",
                        package);
    else if (path)
        findings_advise(findings, "run it unstripped, " DEBUG_FILES);
    else
        findings_advise(findings, "that build is no longer at its path, so " DEBUG_FILES);
    return package;
}

static void add_image(const Patient *patient, const Image *image, Packages *packages,
                      Findings *findings) {
    double percent = percent_of(image->unnamed, patient->profile->selected);
    bool stripped = is_stripped(patient, image);
    Explanation why = explain(image);
    Finding *finding =
        findings_add(findings, percent >= WARNED_PERCENT ? LEVEL_WARNING : LEVEL_NOTE,
                     "%.1f%% of samples have no name in %s: %s", percent,
                     image->path ?: UNKNOWN_NAME, stripped ? "stripped" : why.cause);
    finding->image = g_strdup(image->path);
    finding->unnamed = image->unnamed;
    if (image_kind_has_index(image->kind)) {
        ImageIdText id = image_id_text(&image->id);
        finding->image_id = g_strdup(id.text);
    }
    if (stripped)
        finding->package = advise_on_stripped(image, packages, findings);
    else
        findings_advise(findings, "%s", why.remedy);
}

static int most_unnamed_first(const void *a, const void *b) {
    const Image *first = *(Image *const *)a, *second = *(Image *const *)b;
    return (first->unnamed < second->unnamed) - (first->unnamed > second->unnamed);
}

void check_symbols(const Patient *patient, Findings *findings) {
    const Profile *profile = patient->profile;
    if (!profile || profile->selected == 0) {
        findings_add(findings, LEVEL_NOTE, "there are no samples to check");
        findings_advise(findings, "run this again once the store can be read and has some");
        return;
    }
    g_autoptr(GPtrArray) images = profile_sampled_images(profile);
    g_ptr_array_sort(images, most_unnamed_first);
    g_auto(Packages) packages = {0};
    guint listed = 0;
    for (; listed < MIN(images->len, MOST_IMAGES); listed++) {
        const Image *image = images->pdata[listed];
        if (percent_of(image->unnamed, profile->selected) < LISTED_PERCENT)
            break;
        add_image(patient, image, &packages, findings);
    }
    if (listed == 0)
        findings_add(findings, LEVEL_OK, "%.1f%% of samples have a function's name",
                     100 - percent_of(profile->unnamed, profile->selected));
}
