/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/handle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* In one part. A server may take long over it. */
#define MAX_DISCARD (1024 * MIB)

struct reason {
	SLIST_ENTRY(reason) in_handle;
	pthread_t reaper;
	char text[];
};

struct request {
	STAILQ_ENTRY(request) in_handle;
	enum rdmastor_op op;
	bool is_stable;
	uint64_t offset, length;
	/* Kept from one use to the next. */
	struct iovec *iov;
	size_t iov_count, iov_room;
	void *context;

	/* Bytes that have gone into parts, and parts that have not ended. */
	uint64_t started;
	unsigned int parts;
	bool is_all_started;
	/* The length, or less if the file ends before. */
	uint64_t result;
	int status;
	struct reason *reason;
	/* Of a write: some is in the server's cache, since this epoch. */
	bool is_cached;
	uint64_t cache_epoch;
	/* Of a flush: the handle's counts when it was submitted. */
	uint64_t covers, reported_losses;
};

static struct part *nth_part(const struct rdmastor *handle, size_t nth)
{
	return (void *)(handle->parts + nth * handle->ops->part_size);
}

int handle_init(struct rdmastor *handle)
{
	const size_t depth = handle->info.depth;

	STAILQ_INIT(&handle->unused);
	STAILQ_INIT(&handle->unstarted);
	STAILQ_INIT(&handle->finished);
	handle->is_idle = handle->ends_wait = true;
	handle->requests = calloc(depth, sizeof(*handle->requests));
	handle->parts = calloc(depth, handle->ops->part_size);
	if (!handle->requests || !handle->parts)
		return out_of_memory();
	for (size_t i = 0; i < depth; i++) {
		STAILQ_INSERT_TAIL(&handle->unused, &handle->requests[i],
				   in_handle);
		SLIST_INSERT_HEAD(&handle->free_parts, nth_part(handle, i),
				  in_free);
	}
	return 0;
}

/* Another thread may still be reading its own. */
static void free_reasons(struct rdmastor *handle, bool of_all_threads)
{
	struct reason **at = &SLIST_FIRST(&handle->reasons);

	while (*at) {
		struct reason *reason = *at;

		if (of_all_threads ||
		    pthread_equal(reason->reaper, pthread_self())) {
			*at = SLIST_NEXT(reason, in_handle);
			free(reason);
		} else {
			at = &SLIST_NEXT(reason, in_handle);
		}
	}
}

void handle_destroy(struct rdmastor *handle)
{
	for (size_t i = 0; handle->requests && i < handle->info.depth; i++) {
		free(handle->requests[i].iov);
		free(handle->requests[i].reason);
	}
	free_reasons(handle, true);
	free(handle->requests);
	free(handle->parts);
}

static void update_flags(struct rdmastor *handle)
{
	handle->can_reap = !STAILQ_EMPTY(&handle->finished);
	handle->is_idle = !handle->busy;
	handle->ends_wait = handle->can_reap || handle->is_idle;
}

static void note_loss(struct rdmastor *handle)
{
	handle->losses++;
	handle->lost = handle->settled = handle->written;
}

void handle_lose_unflushed(struct rdmastor *handle)
{
	handle->cache_epoch++;
	if (handle->written != handle->settled)
		note_loss(handle);
}

/* One that was split may have lost its first parts meanwhile. */
static void conclude_cached_write(struct rdmastor *handle,
				  const struct request *request)
{
	handle->written++;
	if (request->cache_epoch != handle->cache_epoch)
		note_loss(handle);
}

/* The first failure is the request's. */
static void fail_request(struct request *request, int number, const char *text)
{
	const size_t size = strlen(text) + 1;

	if (request->status)
		return;
	request->status = -number;
	request->reason = malloc(sizeof(*request->reason) + size);
	if (request->reason)
		memcpy(request->reason->text, text, size);
}

/* Flushes report a loss until one that covers all the lost writes has. */
static void conclude_flush(struct rdmastor *handle, struct request *request)
{
	if (request->status) {
		handle_lose_unflushed(handle);
		return;
	}
	handle->settled = MAX(handle->settled, request->covers);
	if (handle->losses != request->reported_losses)
		fail_request(
			request, ENODATA,
			"the server may have lost writes since the last flush");
	if (request->covers >= handle->lost)
		handle->reported_losses = handle->losses;
}

static void finish_if_ended(struct rdmastor *handle, struct request *request)
{
	if (request->parts || !request->is_all_started)
		return;
	if (request->op == RDMASTOR_FLUSH)
		conclude_flush(handle, request);
	else if (request->is_cached)
		conclude_cached_write(handle, request);
	STAILQ_INSERT_TAIL(&handle->finished, request, in_handle);
	handle->busy--;
	update_flags(handle);
}

static bool needs_part(const struct rdmastor *handle,
		       const struct request *request)
{
	if (request->status)
		return false;
	if (request->op == RDMASTOR_FLUSH)
		return !request->parts &&
		       !(handle->info.flags & RDMASTOR_READ_ONLY);
	return request->started < request->result;
}

static void start_part(struct rdmastor *handle, struct request *request)
{
	const uint64_t limits[] = { [RDMASTOR_READ] = handle->info.max_read,
				    [RDMASTOR_WRITE] = handle->info.max_write,
				    [RDMASTOR_FLUSH] = 0,
				    [RDMASTOR_DISCARD] = MAX_DISCARD };
	struct part *part = SLIST_FIRST(&handle->free_parts);

	SLIST_REMOVE_HEAD(&handle->free_parts, in_free);
	*part = (struct part){
		.handle = handle,
		.request = request,
		.op = request->op,
		.is_stable = request->is_stable,
		.offset = request->offset + request->started,
		.length = MIN(request->length - request->started,
			      limits[request->op]),
	};
	request->started += part->length;
	request->parts++;
	handle->ops->start(part);
}

static void start_parts(struct rdmastor *handle)
{
	struct request *request;

	while ((request = STAILQ_FIRST(&handle->unstarted))) {
		if (!needs_part(handle, request)) {
			STAILQ_REMOVE_HEAD(&handle->unstarted, in_handle);
			request->is_all_started = true;
			finish_if_ended(handle, request);
		} else if (SLIST_EMPTY(&handle->free_parts)) {
			return;
		} else {
			start_part(handle, request);
		}
	}
}

static void end_part(struct part *part)
{
	struct rdmastor *handle = part->handle;
	struct request *request = part->request;

	part->request = NULL;
	SLIST_INSERT_HEAD(&handle->free_parts, part, in_free);
	request->parts--;
	finish_if_ended(handle, request);
	start_parts(handle);
}

void part_span(const struct part *part, size_t len, struct span *span)
{
	const struct request *request = part->request;

	span_slice(span, request->iov, request->iov_count,
		   part->offset - request->offset, len);
}

void part_done(struct part *part, uint64_t moved, bool is_at_end)
{
	struct request *request = part->request;

	part->offset += moved;
	part->length -= moved;
	if (!part->is_stable && !request->is_cached) {
		request->is_cached = true;
		request->cache_epoch = part->handle->cache_epoch;
	}
	if (part->length && is_at_end)
		request->result = MIN(request->result,
				      part->offset - request->offset);
	if (part->length && !is_at_end && !request->status)
		part->handle->ops->start(part);
	else
		end_part(part);
}

void part_fail(struct part *part, const struct error *error)
{
	fail_request(part->request, error->number, error->text);
	end_part(part);
}

/* Gives the bytes that @asked names. */
static int measure(const struct rdmastor_request *asked, uint64_t *length)
{
	*length = asked->op == RDMASTOR_FLUSH ? 0 : asked->length;
	if (asked->op > RDMASTOR_WRITE)
		return 0;
	if (asked->iov ? asked->buffer || asked->length :
			 asked->iov_count || (asked->length && !asked->buffer))
		return set_last_error(
			EINVAL,
			"a request has either a buffer and a length, or a vector");
	if (asked->iov_count > RDMASTOR_MAX_IOV)
		return set_last_error(EINVAL, "a vector has at most %d pieces",
				      RDMASTOR_MAX_IOV);
	for (size_t i = 0; i < asked->iov_count; i++)
		if (__builtin_add_overflow(*length, asked->iov[i].iov_len,
					   length))
			return set_last_error(EINVAL, "the vector is too long");
	return 0;
}

static int check_op(const struct rdmastor *handle,
		    const struct rdmastor_request *asked)
{
	const uint32_t flags = handle->info.flags, op = asked->op;

	if (op > RDMASTOR_DISCARD ||
	    asked->flags & ~(op == RDMASTOR_WRITE ? RDMASTOR_UNSTABLE : 0))
		return set_last_error(EINVAL,
				      "there is no operation %" PRIu32
				      " with the flags %#" PRIx32,
				      op, asked->flags);
	if (op == RDMASTOR_READ && !handle->may_read)
		return set_last_error(EBADF, "the handle is write-only");
	if ((op == RDMASTOR_WRITE || op == RDMASTOR_DISCARD) &&
	    flags & RDMASTOR_READ_ONLY)
		return set_last_error(EBADF, "the handle is read-only");
	if (op == RDMASTOR_DISCARD && !(flags & RDMASTOR_CAN_DISCARD))
		return set_last_error(EOPNOTSUPP, "the server cannot discard");
	return 0;
}

static int check_range(const struct rdmastor *handle, uint64_t offset,
		       uint64_t length)
{
	const uint64_t end = handle->has_fixed_size ? handle->info.size :
						      INT64_MAX;

	if (offset > end || length > end - offset)
		return set_last_error(
			EINVAL,
			"%" PRIu64 " bytes at offset %" PRIu64
			" are out of range: the end is at %" PRIu64,
			length, offset, end);
	if ((offset | length) & (handle->info.block_size - 1))
		return set_last_error(
			EINVAL,
			"%" PRIu64 " bytes at offset %" PRIu64
			" are not aligned: both must be multiples of the block size, %" PRIu32,
			length, offset, handle->info.block_size);
	return 0;
}

static int copy_vector(struct request *request,
		       const struct rdmastor_request *asked)
{
	const struct iovec buffer = { asked->buffer, asked->length };
	const size_t count = asked->iov ? asked->iov_count : 1;

	if (count > request->iov_room) {
		struct iovec *more = reallocarray(request->iov, count,
						  sizeof(*more));

		if (!more)
			return out_of_memory();
		request->iov = more;
		request->iov_room = count;
	}
	request->iov_count = count;
	if (count)
		memcpy(request->iov, asked->iov ? asked->iov : &buffer,
		       count * sizeof(buffer));
	return 0;
}

static int take_request(struct rdmastor *handle,
			const struct rdmastor_request *asked)
{
	struct request *request = STAILQ_FIRST(&handle->unused);
	const uint64_t offset = asked->op == RDMASTOR_FLUSH ? 0 : asked->offset;
	uint64_t length;

	if (check_op(handle, asked) || measure(asked, &length) ||
	    check_range(handle, offset, length))
		return -last_error.number;
	if (!request)
		return set_last_error(EAGAIN,
				      "%" PRIu32 " requests are not yet reaped",
				      handle->info.depth);
	if (asked->op <= RDMASTOR_WRITE && copy_vector(request, asked))
		return -last_error.number;
	STAILQ_REMOVE_HEAD(&handle->unused, in_handle);
	*request = (struct request){
		.op = asked->op,
		.is_stable = !(asked->flags & RDMASTOR_UNSTABLE),
		.offset = offset,
		.length = length,
		.iov = request->iov,
		.iov_count = request->iov_count,
		.iov_room = request->iov_room,
		.context = asked->context,
		.result = length,
		.covers = handle->reaped,
		.reported_losses = handle->reported_losses,
	};
	STAILQ_INSERT_TAIL(&handle->unstarted, request, in_handle);
	handle->busy++;
	update_flags(handle);
	return 0;
}

EXPORTED int rdmastor_submit(struct rdmastor *handle,
			     const struct rdmastor_request *requests,
			     size_t count)
{
	size_t taken = 0;
	int err = 0;

	loop_lock(handle->loop);
	while (taken < count && !(err = take_request(handle, &requests[taken])))
		taken++;
	start_parts(handle);
	loop_unlock(handle->loop);
	return taken ? (int)taken : err;
}

static void reap_one(struct rdmastor *handle,
		     struct rdmastor_completion *completion)
{
	struct request *request = STAILQ_FIRST(&handle->finished);

	*completion = (struct rdmastor_completion){
		.context = request->context,
		.status = request->status,
		.length = request->status ? 0 : request->result,
	};
	if (request->reason) {
		completion->reason = request->reason->text;
		request->reason->reaper = pthread_self();
		SLIST_INSERT_HEAD(&handle->reasons, request->reason, in_handle);
		request->reason = NULL;
	} else if (request->status) {
		completion->reason = strerror(-request->status);
	}
	STAILQ_REMOVE_HEAD(&handle->finished, in_handle);
	STAILQ_INSERT_HEAD(&handle->unused, request, in_handle);
	handle->reaped += request->is_cached;
	update_flags(handle);
}

EXPORTED int rdmastor_reap(struct rdmastor *handle,
			   struct rdmastor_completion *completions, size_t room,
			   int timeout_ms)
{
	struct loop *loop = handle->loop;
	size_t count = 0;

	loop_lock(loop);
	if (!handle->can_reap && handle->busy && timeout_ms)
		loop_wait(loop, &handle->ends_wait,
			  timeout_ms < 0 ? NEVER : now() + timeout_ms / 1e3);
	else if (!handle->can_reap)
		loop_poll(loop);
	free_reasons(handle, false);
	while (count < room && handle->can_reap)
		reap_one(handle, &completions[count++]);
	loop_unlock(loop);
	return (int)count;
}

EXPORTED int rdmastor_fd(struct rdmastor *handle)
{
	loop_lock(handle->loop);
	handle->loop->watched_flag = &handle->can_reap;
	loop_unlock(handle->loop);
	return handle->loop->epoll_fd;
}

EXPORTED const struct rdmastor_info *
rdmastor_get_info(const struct rdmastor *handle)
{
	return &handle->info;
}

static void drain(struct rdmastor *handle)
{
	static const struct error interrupted = { EINTR, "interrupted" };
	struct request *request;

	if (loop_await(handle->loop, &handle->is_idle))
		return;
	STAILQ_FOREACH(request, &handle->unstarted, in_handle)
		fail_request(request, interrupted.number, interrupted.text);
	for (size_t i = 0; i < handle->info.depth; i++)
		if (nth_part(handle, i)->request)
			handle->ops->cancel(nth_part(handle, i), &interrupted);
}

EXPORTED void rdmastor_drain(struct rdmastor *handle)
{
	loop_lock(handle->loop);
	drain(handle);
	loop_unlock(handle->loop);
}

EXPORTED void rdmastor_close(struct rdmastor *handle)
{
	/* A caller may close first, and report a failure afterwards. */
	const struct error before = last_error;

	if (!handle)
		return;
	loop_lock(handle->loop);
	handle->loop->watched_flag = NULL;
	drain(handle);
	handle->ops->close(handle);
	last_error = before;
}

EXPORTED int rdmastor_alloc_pages(struct rdmastor *handle, void **pages,
				  size_t count)
{
	struct fabric *fabric = handle->fabric;

	return fabric->pools->alloc_pages(fabric->domain, pages, count) ?
		       out_of_memory() :
		       0;
}

EXPORTED void rdmastor_free_pages(struct rdmastor *handle, void *const *pages,
				  size_t count)
{
	handle->fabric->pools->free_pages(handle->fabric->domain, pages, count);
}
