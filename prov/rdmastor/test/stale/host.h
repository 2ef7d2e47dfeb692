/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What these tests ask of the kernel: memory, children and refusals. */
#ifndef RS_STALE_HOST_H
#define RS_STALE_HOST_H

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bed/bed.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PRIVATE_ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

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

/* Runs @body in a child, which leaves the parent's nodes alone. */
pid_t host_fork(void (*body)(void));
/* The same, by a call that runs no fork handlers. */
pid_t host_fork_raw(void (*body)(void));
/* Polls until the child has ended, which must be by returning from @body. */
void host_join(pid_t child);

/* As the seccomp profiles of containers do. It cannot be undone. */
void host_refuse_userfaultfd(void);

#endif
