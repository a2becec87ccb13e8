/* No signal is taken by the library's threads, or caused by its connections. The variables name a store on a server. */
#include <assert.h>
#include <flakegen.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

static atomic_int warnings;

static void count_warning(const char *message) { warnings += *message != 0; }

static uint64_t renewals(const flakegen_ids *ids) {
    flakegen_status status;
    assert(flakegen_get_status(ids, &status) == FLAKEGEN_OK);
    return status.renewals;
}

/* Each write to a socket that is shut down raises SIGPIPE, as one to a connection that was reset does. */
static void a_broken_connection_is_mended(const flakegen_ids *ids) {
    int broken = 0;
    for (int descriptor = 3; descriptor < 64; descriptor++) {
        struct sockaddr_storage peer;
        if (!getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) && peer.ss_family == AF_INET)
            broken += !shutdown(descriptor, SHUT_WR);
    }
    assert(broken);
    for (uint64_t before = renewals(ids); renewals(ids) < before + 2;) usleep(10000);
    int64_t id;
    assert(flakegen_next(ids, &id) == FLAKEGEN_OK);
}

static void a_signal_that_is_blocked_after_opening_stays_for_sigwait(void) {
    sigset_t term;
    int taken;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    kill(getpid(), SIGTERM);
    assert(!sigwait(&term, &taken) && taken == SIGTERM);
}

static void a_wait_for_a_worker_id_reaches_the_hook(void) {
    flakegen_ids *rival;
    warnings = 0;
    assert(flakegen_open("pool=0..1 ttl=2s", &rival) == FLAKEGEN_WORKER_IN_USE);
    assert(warnings);
}

int main(void) {
    flakegen_ids *ids;
    signal(SIGPIPE, SIG_DFL);
    assert(flakegen_on_warning(count_warning) == FLAKEGEN_OK);
    assert(flakegen_open("create=true pool=0..1 ttl=2s", &ids) == FLAKEGEN_OK);
    a_broken_connection_is_mended(ids);
    a_signal_that_is_blocked_after_opening_stays_for_sigwait();
    a_wait_for_a_worker_id_reaches_the_hook();
    return flakegen_close(ids);
}
