// The header and the static library from C++, with threads.
#include <flakegen.h>

#include <cassert>
#include <future>
#include <memory>
#include <set>
#include <vector>

int main() {
    flakegen_ids *opened;
    assert(flakegen_open_worker(7, "twitter", &opened) == FLAKEGEN_OK);
    const std::shared_ptr<flakegen_ids> ids(opened, flakegen_close);
    const auto draw = [ids] {
        std::vector<int64_t> drawn(10000);
        for (auto &id : drawn) assert(flakegen_next(ids.get(), &id) == FLAKEGEN_OK);
        // Its message has to be freed with the thread.
        assert(flakegen_next(ids.get(), nullptr) == FLAKEGEN_BAD_ARGUMENT && *flakegen_last_error());
        return drawn;
    };
    std::future<std::vector<int64_t>> threads[4];
    for (auto &thread : threads) thread = std::async(std::launch::async, draw);
    std::set<int64_t> all;
    for (auto &thread : threads)
        for (const auto id : thread.get()) assert(all.insert(id).second);

    flakegen_parts parts;
    assert(flakegen_decode(1212092628029698048, "twitter", &parts) == FLAKEGEN_OK);
    assert(parts.unix_millis == 1577820376771 && parts.worker == 327 && parts.sequence == 0);
}
