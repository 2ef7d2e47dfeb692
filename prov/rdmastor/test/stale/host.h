/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What these tests ask of the kernel: memory, children and refusals. */
#ifndef RS_STALE_HOST_H
#define RS_STALE_HOST_H

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bed/bed.h"

/* What older headers lack. */
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif
#ifndef MADV_PAGEOUT
#define MADV_PAGEOUT 21
#endif
#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#define MADV_GUARD_REMOVE 103
#endif

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PRIVATE_ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define HUGETLB (PRIVATE_ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE)

/* For a call that fails with -1 and errno. */
#define SYS(call) \
	cr_assert((long)(call) != -1, "%s: %s", #call, strerror(errno))

/* Readable and writable. */
char *host_map(size_t len, int flags, int fd);
/* Puts new private pages in the place of what is there. */
void host_map_over(void *addr, size_t len);
/* Private pages between two inaccessible ones, so that none merge with them. */
char *host_map_apart(size_t len);
int host_file(size_t len);
/* Attaches a new System V segment, which lasts until it is detached. */
char *host_segment(void *addr, size_t len);

/* The same over what is there, through libc or round it. */
void host_segment_over(void *addr, size_t len, bool raw);
/*
 * Registers a range with the application's own userfaultfd, which it returns,
 * in the place of the monitor's. -1 if the kernel does not allow that.
 */
int host_take_over(void *addr, size_t len);

/* Runs @body in a child, which leaves the parent's nodes alone. */
pid_t host_fork(void (*body)(void));
/* The same, by a call that runs no fork handlers. */
pid_t host_fork_raw(void (*body)(void));
/* Polls until the child has ended, which must be by returning from @body. */
void host_join(pid_t child);

/*
 * As the seccomp profiles of containers do, with or without /dev/userfaultfd
 * passed in. It cannot be undone.
 */
void host_refuse_userfaultfd(bool has_device);

#endif
