// Loaded into a node with LD_PRELOAD, this makes its disk fail at one chosen write.
//
// FAULT_UNDER   Only calls that change something under this folder count.
// FAULT_AT      The number of the call that fails, from 1.
// FAULT_KIND    `kill`: the process dies there. `full`: that call and all later ones get ENOSPC.
// FAULT_REPORT  A file that is made when the fault strikes, and names the call.
//
// A write that is struck first writes half of its bytes, as a real one may.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum turn { BEFORE, STRUCK, AFTER };

static const char *under, *report;
static long fault_at;
static int kills;
static atomic_long calls;

__attribute__((constructor)) static void read_settings(void) {
    const char *at = getenv("FAULT_AT"), *kind = getenv("FAULT_KIND");
    report = getenv("FAULT_REPORT");
    if (at && kind && report) {
        under = getenv("FAULT_UNDER");
        fault_at = atol(at);
        kills = strcmp(kind, "kill") == 0;
    }
    // The node's sandboxes run as they always do.
    unsetenv("LD_PRELOAD");
}

static enum turn turn_of_path(const char *call, const char *path) {
    if (!under || strncmp(path, under, strlen(under)) != 0) return BEFORE;
    long number = ++calls;
    if (number != fault_at) return number < fault_at ? BEFORE : AFTER;
    FILE *file = fopen(report, "w");
    if (file) {
        fprintf(file, "%s %s", call, path + strlen(under));
        fclose(file);
    }
    return STRUCK;
}

static enum turn turn_of(const char *call, int descriptor) {
    char link[64], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) < 0 ? BEFORE : turn_of_path(call, path);
}

static int fail(void) {
    if (kills) kill(getpid(), SIGKILL);
    errno = ENOSPC;
    return -1;
}

ssize_t write(int descriptor, const void *bytes, size_t count) {
    enum turn turn = turn_of("write", descriptor);
    if (turn == BEFORE) return REAL(write)(descriptor, bytes, count);
    if (turn == STRUCK) REAL(write)(descriptor, bytes, count / 2);
    return fail();
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t count, off64_t offset) {
    enum turn turn = turn_of("write", descriptor);
    if (turn == BEFORE) return REAL(pwrite64)(descriptor, bytes, count, offset);
    // A count that is written over in place lies within one sector, and is never torn.
    struct stat file;
    int in_place = count < 512 && fstat(descriptor, &file) == 0 && offset == 0 && file.st_size > 0;
    if (turn == STRUCK && !in_place) REAL(pwrite64)(descriptor, bytes, count / 2, offset);
    return fail();
}

int fsync(int descriptor) {
    return turn_of("sync", descriptor) == BEFORE ? REAL(fsync)(descriptor) : fail();
}

int fdatasync(int descriptor) {
    return turn_of("sync", descriptor) == BEFORE ? REAL(fdatasync)(descriptor) : fail();
}

int rename(const char *from, const char *to) {
    return turn_of_path("rename", to) == BEFORE ? REAL(rename)(from, to) : fail();
}
