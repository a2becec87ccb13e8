/* The library from C: its errors, settings, threads and fork. Its argument is the URL of an empty store. */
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
static const flakegen_lease_options only_4 = {.size = sizeof only_4, .pool_start = 4, .pool_end = 5};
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
    FAILS(flakegen_open("worker=1 namespce=a", &ids), FLAKEGEN_INVALID_CONFIG, "namespce");
    FAILS(flakegen_open("worker=1 step=5", &ids), FLAKEGEN_INVALID_CONFIG, "step");
    FAILS(flakegen_open_store(url, "ordres", NULL, NULL, &ids), FLAKEGEN_INVALID_CONFIG, "ordres");
    FAILS(flakegen_encode(1, "hex", NULL, NULL, (char[16]){0}, 16), FLAKEGEN_BAD_ARGUMENT, "needs 17");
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

static void variables(void) {
    flakegen_ids *ids;
    flakegen_counter *counter;
    char text[4096];
    setenv("FLAKEGEN_STORE", url, 1);
    setenv("FLAKEGEN_NAMESPACE", "orders", 1);
    setenv("FLAKEGEN_POOL", "0..1", 1);
    OK(flakegen_open("create=true pool=9..10", &ids));
    OK(flakegen_status_json(ids, text, sizeof text));
    assert(strstr(text, "\"start\":9") && strstr(text, "\"warnings\":[]"));
    OK(flakegen_close(ids));

    OK(flakegen_open_counter("receipt", "create=true per=day tz=Europe/Berlin", &counter));
    OK(flakegen_counter_next_text(counter, text, sizeof text));
    assert(!strcmp(text + 8, "-0001"));
    OK(flakegen_counter_status_json(counter, text, sizeof text));
    assert(strstr(text, "\"is_ready\":true"));
    OK(flakegen_counter_close(counter));
    unsetenv("FLAKEGEN_STORE");
}

static void *draw(void *place) {
    int64_t *out = place;
    for (int i = 0; i < EACH / 2; i++) OK(flakegen_next(shared, &out[i]));
    OK(flakegen_fill(shared, out + EACH / 2, EACH / 2));
    for (int i = 1; i < EACH; i++) assert(out[i - 1] < out[i]);
    return NULL;
}

static void in_child(int64_t *out) {
    draw(out);
    flakegen_parts parts;
    OK(flakegen_decode(out[0], NULL, &parts));
    assert(parts.worker == 4);
    OK(flakegen_close(shared));
    _exit(0);
}

static int compare(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static void threads_and_children(void) {
    int64_t *all = mmap(NULL, ALL * sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_t threads[THREADS];
    OK(flakegen_open_store(url, "orders", NULL, &only_4, &shared));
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
    variables();
    refusals();
    counters();
    threads_and_children();
}
