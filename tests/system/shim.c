// Preloaded into a process, gives it names and a wall clock of its own.
//
// SHIM_NAMES is a folder. A file in it is a host's name, and holds its IPv4 addresses, one a line.
// SHIM_CLOCK_SECONDS is added to the wall clock.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    __typeof__(getaddrinfo) *resolve = dlsym(RTLD_NEXT, "getaddrinfo");
    const char *folder = getenv("SHIM_NAMES");
    char path[4096], address[16];
    FILE *file = NULL;
    if (folder && name) {
        snprintf(path, sizeof path, "%s/%s", folder, name);
        file = fopen(path, "re");
    }
    if (!file) return resolve(name, service, hints, found);

    // glibc frees a list node by node, so its own lists can be joined.
    struct addrinfo **end = found;
    *end = NULL;
    while (fscanf(file, "%15s", address) == 1 && resolve(address, service, hints, end) == 0)
        while (*end) end = &(*end)->ai_next;
    fclose(file);
    return *found ? 0 : EAI_NONAME;
}

// The allocator reads the clock, and `dlsym` allocates, so this asks the kernel.
int clock_gettime(clockid_t clock, struct timespec *now) {
    const char *offset = getenv("SHIM_CLOCK_SECONDS");
    int failed = syscall(SYS_clock_gettime, clock, now);
    if (!failed && offset && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) now->tv_sec += atol(offset);
    return failed;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    struct timespec exact;
    int failed = clock_gettime(CLOCK_REALTIME, &exact);
    TIMESPEC_TO_TIMEVAL(now, &exact);
    return failed;
}
