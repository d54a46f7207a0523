/* Preloaded, this makes the wall clock jump an hour, forth or back, each time that it is read. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    static int reads;
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME && reads++ % 2) now->tv_sec += 3600;
    return result;
}
