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
   IDs outlast a store's outage by three quarters of this. The default is 10 s; in production take 120 s.
   */
  uint64_t ttl_millis;
  /*
   The worker ids to choose from, the end exclusive. The default is all.
   */
  uint64_t pool_start;
  uint64_t pool_end;
  /*
   Take a free worker id at random, instead of the lowest.
   */
  bool scatter;
  /*
   Fail if the namespace does not exist.
   */
  bool no_create;
} flakegen_lease_options;

typedef struct flakegen_parts {
  uint64_t unix_millis;
  uint64_t worker;
  uint64_t sequence;
} flakegen_parts;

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

#define FLAKEGEN_OK 0

/*
 A null pointer, text that is not UTF-8, or options of an unknown size.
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
 The handle came from the parent process. Close it and open another.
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
 Opens the counter `name` in the store at `url`. `options` may be null.
 */
flakegen_code flakegen_counter_open(const char *url,
                                    const char *name,
                                    const struct flakegen_counter_options *options,
                                    struct flakegen_counter **out);

/*
 Gives the next number. It waits up to 5 s for the store if none is in hand.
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
 Frees the handle. The numbers in hand are skipped. `counter` may be null.
 */
flakegen_code flakegen_counter_close(struct flakegen_counter *counter);

/*
 Opens a generator on a worker id that no other process may use. `layout` is a preset's name or a layout's
 text, or null for the default.
 */
flakegen_code flakegen_open_worker(uint64_t worker,
                                   const char *layout,
                                   struct flakegen_ids **out);

/*
 Opens a generator that leases a worker id from the store at `url`, in the namespace `name`. `layout` and
 `options` may be null.
 */
flakegen_code flakegen_open_store(const char *url,
                                  const char *name,
                                  const char *layout,
                                  const struct flakegen_lease_options *options,
                                  struct flakegen_ids **out);

/*
 Gives the next ID. It waits out a used-up millisecond, and up to a second for an overdue renewal.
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
 Takes an ID apart. `layout` may be null for the default.
 */
flakegen_code flakegen_decode(int64_t id, const char *layout, struct flakegen_parts *out);

/*
 Gives a snapshot for a health check, with no I/O.
 */
flakegen_code flakegen_get_status(const struct flakegen_ids *ids, struct flakegen_status *out);

/*
 Releases the lease, and frees the handle whatever the code. In a child process it leaves the parent's lease
 alone, and gives FLAKEGEN_FORKED. `ids` may be null.
 */
flakegen_code flakegen_close(struct flakegen_ids *ids);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FLAKEGEN_H */
