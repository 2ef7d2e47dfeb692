/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The kernel merges neighbouring VMAs that are alike, and mremap() refuses a
 * range that spans two. A watched VMA differs from memory that the application
 * adds next to it, and once both have pages they can never be merged. A call
 * that would have worked without the monitor then fails, so we move the pieces
 * one at a time.
 */
#include "mr/remap.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mr/maps.h"

struct rs_remap_gate rs_remap_gate;

/* The first mapping within @range, cut to it. */
static bool first_piece(struct rs_range range, struct rs_vma *piece)
{
	if (range.start >= range.end || rs_maps_next(range.start, piece) ||
	    piece->range.start >= range.end)
		return false;
	piece->range.start = rs_max(piece->range.start, range.start);
	piece->range.end = rs_min(piece->range.end, range.end);
	return true;
}

/*
 * Whether a split by the monitor may be all that stops the call; if so, finds
 * the last piece. A forked child inherits the splits but not the watch, so we
 * do not ask for a watch. For a plain move, Linux 6.17 accepts any VMAs and
 * holes, unless one is watched.
 */
static bool is_split(const struct rs_remap *call, struct rs_range *last)
{
	bool only_moves = call->flags & MREMAP_FIXED &&
			  call->old_len == call->new_len;
	struct rs_range rest =
		rs_range_at(call->from, rs_min(call->old_len, call->new_len));
	struct rs_vma first, piece;
	bool alike = true;

	if (!first_piece(rest, &first) || first.range.start != rest.start ||
	    first.range.end == rest.end)
		return false;
	*last = first.range;
	for (; first_piece(rest, &piece); rest.start = piece.range.end) {
		alike = alike && piece.range.start == rest.start &&
			piece.traits == first.traits;
		*last = piece.range;
	}
	return only_moves || (alike && rest.start == rest.end &&
			      first.traits & RS_MAPS_ANONYMOUS);
}

static bool move_piece(const struct rs_remap *call, struct rs_range piece,
		       size_t growth)
{
	size_t len = rs_range_len(piece);

	return call->mremap((void *)piece.start, len, len + growth, call->flags,
			    call->to + (piece.start - (uintptr_t)call->from)) !=
	       MAP_FAILED;
}

/* @last goes first: it takes the growth, so it is the one that may fail. */
static void *move(const struct rs_remap *call, struct rs_range last)
{
	struct rs_range rest = { (uintptr_t)call->from, last.start };
	struct rs_vma piece;

	if (!move_piece(call, last, rs_sub_sat(call->new_len, call->old_len)))
		return MAP_FAILED;
	for (; first_piece(rest, &piece); rest.start = piece.range.end)
		if (!move_piece(call, piece.range, 0))
			return MAP_FAILED;
	if (call->new_len < call->old_len)
		munmap(call->from + call->new_len,
		       call->old_len - call->new_len);
	return call->to;
}

static void *raw_mremap(void *from, size_t old_len, size_t new_len, int flags,
			...)
{
	va_list rest;
	void *to;

	va_start(rest, flags);
	to = va_arg(rest, void *);
	va_end(rest);
	return (void *)syscall(SYS_mremap, from, old_len, new_len, (long)flags,
			       to);
}

/*
 * Other libraries' hooks have seen the whole call by now. We bypass them, since
 * some drop the argument that MREMAP_FIXED needs.
 */
static void *resize(struct rs_remap call, struct rs_range last)
{
	size_t len = rs_range_len(last);
	void *result;

	call.mremap = raw_mremap;
	if (call.new_len > call.old_len &&
	    raw_mremap((void *)last.start, len,
		       len + call.new_len - call.old_len, 0,
		       NULL) != MAP_FAILED)
		return call.from;
	if (!(call.flags & MREMAP_MAYMOVE))
		return MAP_FAILED;

	call.flags |= MREMAP_FIXED;
	call.to = mmap(NULL, call.new_len, PROT_NONE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (call.to == MAP_FAILED)
		return MAP_FAILED;
	result = move(&call, last);
	/* A failed move may have unmapped its target: that part is not ours. */
	if (result == MAP_FAILED && last.start > (uintptr_t)call.from)
		munmap(call.to, last.start - (uintptr_t)call.from);
	return result;
}

static void *pass_on(const struct rs_remap *call)
{
	return call->mremap(call->from, call->old_len, call->new_len,
			    call->flags, call->to);
}

/* The plain call must not be tried first: it may fail half done. */
static void *remap_fixed(struct rs_remap call)
{
	uintptr_t from = (uintptr_t)call.from, to = (uintptr_t)call.to;
	bool overlaps = from < to + call.new_len && to < from + call.old_len;
	bool dont_unmap = call.flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED);
	struct rs_range last;

	if (overlaps || (dont_unmap && call.old_len != call.new_len) ||
	    !is_split(&call, &last))
		return pass_on(&call);
	return move(&call, last);
}

void *rs_remap(struct rs_remap call)
{
	int errno_before = errno;
	struct rs_range last;
	void *result;

	if (!(call.flags & MREMAP_FIXED)) {
		result = pass_on(&call);
		if (result != MAP_FAILED || errno != EFAULT)
			return result;
	}
	call.old_len = rs_round_up(call.old_len, (size_t)getpagesize());
	call.new_len = rs_round_up(call.new_len, (size_t)getpagesize());
	atomic_fetch_add(&rs_remap_gate.remaps, 1);
	while (atomic_load(&rs_remap_gate.watchers))
		sched_yield();
	if (call.flags & MREMAP_FIXED)
		result = remap_fixed(call);
	else if (is_split(&call, &last))
		result = resize(call, last);
	else /* A watch that began meanwhile may have merged the pieces. */
		result = pass_on(&call);
	atomic_fetch_sub(&rs_remap_gate.remaps, 1);
	if (result != MAP_FAILED)
		errno = errno_before;
	return result;
}
