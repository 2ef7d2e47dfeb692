/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The clock, names, and scattered memory. The tools link these too. */
#ifndef LIB_BASE_H
#define LIB_BASE_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include <rdmastor/io.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
/* libfabric 1 has a container_of(), and libfabric 2 has none. */
#define CONTAINER_OF(pointer, type, member) \
	((type *)((char *)(pointer)-offsetof(type, member)))

/* In seconds. */
double now(void);
/* For names, not for secrets. */
uint64_t random_number(void);

static inline const char *last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* Returns what follows @scheme, or NULL. */
static inline const char *url_after(const char *url, const char *scheme)
{
	const size_t len = strlen(scheme);

	return strncasecmp(url, scheme, len) ? NULL : url + len;
}

/* Some bytes, in pieces of which none is empty. */
struct span {
	size_t count;
	struct iovec pieces[RDMASTOR_MAX_IOV];
};

void span_set(struct span *span, void *bytes, size_t len);
/* Up to @len bytes of @iov, after the first @skip. @iov may be the span's own.
 */
void span_slice(struct span *span, const struct iovec *iov, size_t count,
		size_t skip, size_t len);
size_t span_len(const struct span *span);
void span_gather(const struct span *span, void *bytes);

#endif
