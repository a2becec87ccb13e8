/* The library from C: its errors, threads and fork. Its argument is the URL of an empty store. */
#include <assert.h>
#include <flakegen.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) assert((call) == FLAKEGEN_OK)
#define FAILS(call, code, words) assert((call) == (code) && strstr(flakegen_last_error(), words))

enum { EACH = 20000, THREADS = 4, CHILDREN = 2, ALL = EACH * (THREADS + CHILDREN) };

static const char *url;
static const flakegen_lease_options two = {.size = sizeof two, .pool_start = 4, .pool_end = 6};
static flakegen_ids *shared;

static void refusals(void) {
    flakegen_ids *ids = (flakegen_ids *)1;
    flakegen_counter *counter;
    flakegen_parts parts;
    int64_t id;
    assert(!*flakegen_last_error());
    FAILS(flakegen_open_worker(1024, NULL, &ids), FLAKEGEN_INVALID_CONFIG, "1024");
    assert(ids == NULL && flakegen_retry_after_micros() == -1);
    FAILS(flakegen_open_worker(1, "\xff", &ids), FLAKEGEN_BAD_ARGUMENT, "UTF-8");
    FAILS(flakegen_open_worker(1, NULL, NULL), FLAKEGEN_BAD_ARGUMENT, "out");
    FAILS(flakegen_open_store(NULL, "a", NULL, NULL, &ids), FLAKEGEN_BAD_ARGUMENT, "url");
    FAILS(flakegen_open_store(url, "a", NULL, &(flakegen_lease_options){0}, &ids), FLAKEGEN_BAD_ARGUMENT, "size");
    FAILS(flakegen_counter_open(url, "none", NULL, &counter), FLAKEGEN_UNKNOWN_COUNTER, "none");
    FAILS(flakegen_next(NULL, &id), FLAKEGEN_BAD_ARGUMENT, "ids");
    FAILS(flakegen_decode(-1, NULL, &parts), FLAKEGEN_INVALID_ID, "negative");
    FAILS(flakegen_decode(INT64_MAX, "js-safe", &parts), FLAKEGEN_INVALID_ID, "more bits");
    OK(flakegen_close(NULL));

    OK(flakegen_open_worker(1, "time=41,worker=2,sequence=1,epoch=2020-01-01,tick=100ms", &ids));
    FAILS(flakegen_fill(ids, NULL, 1), FLAKEGEN_BAD_ARGUMENT, "out");
    FAILS(flakegen_fill(ids, &id, SIZE_MAX), FLAKEGEN_BAD_ARGUMENT, "count");
    flakegen_code code;
    while ((code = flakegen_try_next(ids, &id)) == FLAKEGEN_OK) {}
    assert(code == FLAKEGEN_EXHAUSTED && flakegen_retry_after_micros() >= 0);
    OK(flakegen_next(ids, &id));
    OK(flakegen_close(ids));
}

static void counters(void) {
    flakegen_counter *counter;
    flakegen_counter_options options = {.size = sizeof options, .start = 100, .create = true};
    int64_t numbers[4];
    OK(flakegen_counter_open(url, "invoice", &options, &counter));
    OK(flakegen_counter_next(counter, &numbers[0]));
    OK(flakegen_counter_try_next(counter, &numbers[1]));
    OK(flakegen_counter_fill(counter, &numbers[2], 2));
    assert(!memcmp(numbers, (int64_t[]){100, 101, 102, 103}, sizeof numbers));
    OK(flakegen_counter_close(counter));
}

static void *draw(void *place) {
    int64_t *out = place;
    for (int i = 0; i < EACH / 2; i++) OK(flakegen_next(shared, &out[i]));
    OK(flakegen_fill(shared, out + EACH / 2, EACH / 2));
    for (int i = 1; i < EACH; i++) assert(out[i - 1] < out[i]);
    return NULL;
}

static void in_child(int64_t *out) {
    FAILS(flakegen_next(shared, out), FLAKEGEN_FORKED, "fork");
    FAILS(flakegen_close(shared), FLAKEGEN_FORKED, "fork");
    OK(flakegen_open_store(url, "orders", NULL, &two, &shared));
    draw(out);
    flakegen_parts parts;
    OK(flakegen_decode(out[0], NULL, &parts));
    assert(parts.worker == 5);
    OK(flakegen_close(shared));
    _exit(0);
}

static int compare(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static void threads_and_children(void) {
    int64_t *all = mmap(NULL, ALL * sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_t threads[THREADS];
    OK(flakegen_open_store(url, "orders", NULL, &two, &shared));
    for (int i = 0; i < THREADS; i++) assert(!pthread_create(&threads[i], NULL, draw, all + i * EACH));
    for (int i = THREADS; i < THREADS + CHILDREN; i++) {
        int how;
        pid_t child = fork();
        if (child == 0) in_child(all + i * EACH);
        assert(waitpid(child, &how, 0) == child && how == 0);
    }
    for (int i = 0; i < THREADS; i++) assert(!pthread_join(threads[i], NULL));
    qsort(all, ALL, sizeof *all, compare);
    for (int i = 1; i < ALL; i++) assert(all[i - 1] < all[i]);

    flakegen_status status;
    OK(flakegen_get_status(shared, &status));
    assert(status.is_ready && status.worker == 4 && status.lease_remaining_millis > 0);
    OK(flakegen_close(shared));
}

int main(int count, char **arguments) {
    assert(count == 2);
    url = arguments[1];
    refusals();
    counters();
    threads_and_children();
}
