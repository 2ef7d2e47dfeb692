/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Reads and writes an NFS file or an NVMe namespace over RDMA, with no kernel
 * client. rdmastor_io(3) is the manual.
 *
 * A call that fails returns a negative errno, and rdmastor_error() has the
 * reason in words.
 */
#ifndef RDMASTOR_IO_H
#define RDMASTOR_IO_H

#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RDMASTOR_MAX_IOV 1024

/* Has its own connections, lock and thread, and shares them with no other. */
struct rdmastor;

enum rdmastor_op {
	RDMASTOR_READ,
	RDMASTOR_WRITE,
	/* Covers the writes that were reaped before it was submitted. */
	RDMASTOR_FLUSH,
	RDMASTOR_DISCARD
};

/*
 * A write is durable when it completes, unless it has this flag. It is then
 * durable after a flush, which gives -ENODATA if the server may have lost it.
 */
#define RDMASTOR_UNSTABLE 1U

struct rdmastor_request {
	/* An enum rdmastor_op. */
	uint32_t op;
	uint32_t flags;
	uint64_t offset;
	/* One buffer, or the length of a discard, */
	void *buffer;
	uint64_t length;
	/* or else a vector. The vector is copied, and its buffers are not. */
	const struct iovec *iov;
	size_t iov_count;
	void *context;
};

struct rdmastor_completion {
	void *context;
	/* 0, or a negative errno. */
	int status;
	/* Less than was asked only if a read met the end of a file. */
	uint64_t length;
	/* NULL after success. Good until this thread next reaps the handle. */
	const char *reason;
};

#define RDMASTOR_READ_ONLY 1U
#define RDMASTOR_CAN_DISCARD 2U

/* The library's. Later releases only add members at the end. */
struct rdmastor_info {
	/* In bytes, when it was opened. */
	uint64_t size;
	/* What offsets and lengths must be multiples of. */
	uint32_t block_size;
	/* Longer requests are split. */
	uint32_t max_read, max_write;
	/* Requests that may be submitted and not yet reaped. */
	uint32_t depth;
	uint32_t flags;
	/* "NFS 3", "NFS 4.1", "NFS 4.2" or "NVMe". */
	const char *protocol;
};

/*
 * @url is nfs://HOST/PATH or nvme://HOST/NQN/NSID. @flags is O_RDONLY, O_WRONLY
 * or O_RDWR, and for a file also O_CREAT, O_EXCL and O_TRUNC. A new file gets
 * @mode, with no umask.
 */
int rdmastor_open(const char *url, int flags, mode_t mode,
		  struct rdmastor **handle);
/* Waits for the requests under way, and does not flush. @handle may be NULL. */
void rdmastor_close(struct rdmastor *handle);
const struct rdmastor_info *rdmastor_get_info(const struct rdmastor *handle);

/*
 * Never blocks. Returns how many were taken, or why the first was not: -EAGAIN
 * if the depth is used up. Their buffers are the library's until they are
 * reaped.
 */
int rdmastor_submit(struct rdmastor *handle,
		    const struct rdmastor_request *requests, size_t count);
/*
 * Returns how many it has stored. While a request is under way it waits up to
 * @timeout_ms for the first: 0 is not at all, and -1 has no limit.
 */
int rdmastor_reap(struct rdmastor *handle,
		  struct rdmastor_completion *completions, size_t room,
		  int timeout_ms);
/* Readable whenever rdmastor_reap() has something to do. Only poll it. */
int rdmastor_fd(struct rdmastor *handle);

/* Why this thread's latest call failed. */
const char *rdmastor_error(void);

#ifdef __cplusplus
}
#endif

#endif
