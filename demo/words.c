/* The program of docs/tutorial.md: counts the words of a made-up text. With -DSHORT_HASH it has a
 * regression, a hash that looks at too few letters. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define BUCKETS 65536
#define VOCABULARY 40000
#define LETTERS 12
#define OWN_FUNCTION __attribute__((noinline))

#ifdef SHORT_HASH
#define HASHED_LETTERS 2
#else
#define HASHED_LETTERS LETTERS
#endif

typedef struct Entry {
    struct Entry *next;
    long count;
    char word[LETTERS];
} Entry;

static Entry entries[VOCABULARY], *buckets[BUCKETS];
static int n_entries;

static OWN_FUNCTION void next_word(char *word) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    uint64_t letters = (state >> 33) % VOCABULARY * 0x9e3779b97f4a7c15U;
    for (int i = 0; i < LETTERS; i++, letters /= 20)
        word[i] = (char)('a' + letters % 20);
}

static OWN_FUNCTION unsigned hash(const char *word) {
    unsigned value = 2166136261U;
    for (int i = 0; i < HASHED_LETTERS; i++)
        value = (value ^ (unsigned char)word[i]) * 16777619U;
    return value % BUCKETS;
}

static OWN_FUNCTION Entry *find(const char *word) {
    Entry **link = &buckets[hash(word)];
    while (*link && memcmp((*link)->word, word, LETTERS) != 0)
        link = &(*link)->next;
    if (!*link)
        memcpy((*link = &entries[n_entries++])->word, word, LETTERS);
    return *link;
}

int main(void) {
    char word[LETTERS];
    for (long i = 0; i < 10000000; i++) {
        next_word(word);
        find(word)->count++;
    }
    printf("%d different words\n", n_entries);
    return 0;
}
