/* flakegen: time-ordered 64-bit IDs that never repeat.
 *
 * A function that can fail returns FLAKEGEN_OK or another code, and flakegen_last_error() then says why.
 * A pointer must be null, which is an error unless it says otherwise, or valid. Text is UTF-8 and ends in a
 * zero. Any number of threads may use one handle at once, except to close it. */

#ifndef FLAKEGEN_H
#define FLAKEGEN_H

/* Made by cbindgen. To renew it: UPDATE_HEADER=1 cargo test */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 A handle on a counter in a store, which gives small rising numbers.
 */
typedef struct flakegen_counter flakegen_counter;

/*
 A generator of Snowflake IDs.
 */
typedef struct flakegen_ids flakegen_ids;

/*
 How a call ended. Later releases may add codes.
 */
typedef int32_t flakegen_code;

/*
 Set `size` to its `sizeof`. Any other field that is zero has its default.
 */
typedef struct flakegen_counter_options {
  size_t size;
  /*
   The lowest number to give.
   */
  uint64_t start;
  /*
   The fewest and the most numbers to load at a time.
   */
  uint64_t step;
  uint64_t max_step;
  /*
   How many numbers to skip after a fail-over.
   */
  uint64_t skip_after_failover;
  /*
   Create the counter if it does not exist.
   */
  bool create;
} flakegen_counter_options;

/*
 Set `size` to its `sizeof`. Any other field that is zero has its default.
 */
typedef struct flakegen_lease_options {
  size_t size;
  /*
   IDs outlast a store's outage by three quarters of this.
   */
  uint64_t ttl_millis;
  /*
   The worker ids to choose from, the end exclusive.
   */
  uint64_t pool_start;
  uint64_t pool_end;
  /*
   Take a free worker id at random even if FLAKEGEN_SCATTER is false.
   */
  bool scatter;
} flakegen_lease_options;

typedef struct flakegen_status {
  bool is_ready;
  /*
   The store hides its fail-overs.
   */
  bool is_server_unknown;
  uint64_t worker;
  /*
   How long IDs would keep flowing if the store went away now, or -1 without a lease.
   */
  int64_t lease_remaining_millis;
  uint64_t clock_lead_millis;
  uint64_t renewals;
  uint64_t failed_renewals;
  uint64_t waits;
  uint64_t worker_changes;
  /*
   Room for later releases.
   */
  uint64_t reserved[8];
} flakegen_status;

typedef struct flakegen_parts {
  uint64_t unix_millis;
  uint64_t worker;
  uint64_t sequence;
} flakegen_parts;

#define FLAKEGEN_OK 0

/*
 A null pointer, text that is not UTF-8, a buffer that is too small, or options of an unknown size.
 */
#define FLAKEGEN_BAD_ARGUMENT 1

/*
 A layout, worker id, name, URL or option cannot be used.
 */
#define FLAKEGEN_INVALID_CONFIG 2

/*
 The number is negative, or has more bits than the layout.
 */
#define FLAKEGEN_INVALID_ID 3

/*
 No ID is ready just now.
 */
#define FLAKEGEN_EXHAUSTED 4

#define FLAKEGEN_LAYOUT_ENDED 5

/*
 This host's clock is far ahead of the store's.
 */
#define FLAKEGEN_CLOCK_SKEW 6

/*
 No worker id is free.
 */
#define FLAKEGEN_WORKER_IN_USE 7

/*
 A `memory:` store was used in a child process.
 */
#define FLAKEGEN_FORKED 8

/*
 The store has been away for too long. The handle recovers by itself.
 */
#define FLAKEGEN_LEASE_EXPIRED 9

/*
 The store could not be reached, or refused.
 */
#define FLAKEGEN_STORE 10

/*
 The store holds a damaged or retired record, or another layout.
 */
#define FLAKEGEN_STORE_DATA 11

#define FLAKEGEN_UNKNOWN_COUNTER 12

#define FLAKEGEN_COUNTER_ENDED 13

#define FLAKEGEN_COUNTER_MOVED_BACK 14

/*
 The system refused a thread, or flakegen has a bug.
 */
#define FLAKEGEN_SYSTEM 15

/*
 The store may have lost some of the counter's writes. `flakegen segment resume` lets it go on.
 */
#define FLAKEGEN_COUNTER_STOPPED 16

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/*
 Why this thread's latest failed call failed, or "". It is valid until the thread's next call fails.
 */
const char *flakegen_last_error(void);

/*
 The microseconds to wait before that call is tried again, or -1 if waiting will not help.
 */
int64_t flakegen_retry_after_micros(void);

/*
 Opens the counter `name`. `settings` is text such as "per=day tz=Europe/Berlin", or null, and the
 FLAKEGEN_* variables give the rest.
 */
flakegen_code flakegen_open_counter(const char *name,
                                    const char *settings,
                                    struct flakegen_counter **out);

/*
 As flakegen_open_counter, with the setting `store`. `options` may be null.
 */
flakegen_code flakegen_counter_open(const char *url,
                                    const char *name,
                                    const struct flakegen_counter_options *options,
                                    struct flakegen_counter **out);

/*
 Writes the next number as text, which with `per` is like 20261229-0001. 32 bytes are enough.
 */
flakegen_code flakegen_counter_next_text(const struct flakegen_counter *counter,
                                         char *out,
                                         size_t size);

/*
 Gives the next number. It waits up to `max_wait` for the store if none is in hand.
 */
flakegen_code flakegen_counter_next(const struct flakegen_counter *counter, int64_t *out);

/*
 Gives the next number, and never waits.
 */
flakegen_code flakegen_counter_try_next(const struct flakegen_counter *counter, int64_t *out);

/*
 Writes `count` rising numbers. After a failure, use none of them.
 */
flakegen_code flakegen_counter_fill(const struct flakegen_counter *counter,
                                    int64_t *out,
                                    size_t count);

/*
 As flakegen_status_json, for a counter.
 */
flakegen_code flakegen_counter_status_json(const struct flakegen_counter *counter,
                                           char *out,
                                           size_t size);

/*
 Frees the handle. The numbers in hand are skipped. `counter` may be null.
 */
flakegen_code flakegen_counter_close(struct flakegen_counter *counter);

/*
 Has `hook` called with each warning, such as what a start waits for or why a lease is not renewed. It can be
 set once. It runs on any thread, must not call flakegen, and must not keep the pointer.
 */
flakegen_code flakegen_on_warning(void (*hook)(const char *message));

/*
 Opens a generator. `settings` is text such as "namespace=orders ttl=2m", or null, and the FLAKEGEN_*
 variables give the rest. With a store, it waits until it has leased a worker id.
 */
flakegen_code flakegen_open(const char *settings,
                            struct flakegen_ids **out);

/*
 As flakegen_open, with the settings `worker` and `layout`. `layout` may be null.
 */
flakegen_code flakegen_open_worker(uint64_t worker, const char *layout, struct flakegen_ids **out);

/*
 As flakegen_open, with the settings `store`, `namespace` and `layout`. `layout` and `options` may be null.
 */
flakegen_code flakegen_open_store(const char *url,
                                  const char *name,
                                  const char *layout,
                                  const struct flakegen_lease_options *options,
                                  struct flakegen_ids **out);

/*
 Gives the next ID. It waits out a used-up millisecond, and up to 5 s for an overdue renewal.
 */
flakegen_code flakegen_next(const struct flakegen_ids *ids, int64_t *out);

/*
 Gives the next ID, and never waits.
 */
flakegen_code flakegen_try_next(const struct flakegen_ids *ids, int64_t *out);

/*
 Writes `count` rising IDs. After a failure, use none of them.
 */
flakegen_code flakegen_fill(const struct flakegen_ids *ids, int64_t *out, size_t count);

/*
 Writes the whole status as a JSON object, with the store's `warnings`. 4,096 bytes are enough as a rule.
 */
flakegen_code flakegen_status_json(const struct flakegen_ids *ids,
                                   char *out,
                                   size_t size);

/*
 Gives the main fields of the status. Like flakegen_status_json, it does no I/O.
 */
flakegen_code flakegen_get_status(const struct flakegen_ids *ids, struct flakegen_status *out);

/*
 Releases the lease, and frees the handle whatever the code. In a child process it leaves the parent's lease
 alone. `ids` may be null.
 */
flakegen_code flakegen_close(struct flakegen_ids *ids);

/*
 Takes an ID apart. `layout` may be null, for FLAKEGEN_LAYOUT or the default.
 */
flakegen_code flakegen_decode(int64_t id, const char *layout, struct flakegen_parts *out);

/*
 Writes an ID in a text `form`: decimal, base32, base62, hex, typed, public, opaque or code. 64 bytes are
 enough. `prefix` is for typed and public, and otherwise null. `settings` may be null, or give `key` and `scope`.
 */
flakegen_code flakegen_encode(int64_t id,
                              const char *form,
                              const char *prefix,
                              const char *settings,
                              char *out,
                              size_t size);

/*
 Reverses flakegen_encode.
 */
flakegen_code flakegen_parse(const char *text,
                             const char *form,
                             const char *prefix,
                             const char *settings,
                             int64_t *out);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FLAKEGEN_H */
