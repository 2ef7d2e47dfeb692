/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "stale/ways.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "base/util.h"

#define HEAP_RESERVE (30 * MIB)
/* malloc() takes the first from the heap, and maps the second by itself. */
#define HEAP_BLOCK (8 * MIB)
#define MAPPED_BLOCK (128 * MIB)
#define HUGE_PAGE (2 * MIB)

/* Through libc or round it, as the part in scope says. */
#define CALL(name, ...)                                   \
	SYS(part.raw ? syscall(SYS_##name, __VA_ARGS__) : \
		       (long)name(__VA_ARGS__))

static char *align_up(char *addr, size_t unit)
{
	return (char *)rs_round_up((uintptr_t)addr, unit);
}

static void keep(struct place *place)
{
}

/* Private mappings. A page before the buffer lets it shrink to nothing. */

static void obtain_anonymous(struct place *place)
{
	place->base = host_map(PAGE + PLACE_LEN, PRIVATE_ANONYMOUS, -1);
	place->buf = place->base + PAGE;
	place->fd = -1;
}

static void release_anonymous(struct place *place)
{
	SYS(munmap(place->base, PAGE + PLACE_LEN));
	if (place->fd >= 0)
		close(place->fd);
}

static void fill_hole(struct place *place, struct part part)
{
	CALL(mmap, place->buf + part.offset, part.len, READ_WRITE,
	     PRIVATE_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0L);
}

static void unmap_and_map(struct place *place, struct part part)
{
	CALL(munmap, place->buf + part.offset, part.len);
	fill_hole(place, part);
}

static void map_over(struct place *place, struct part part)
{
	CALL(mmap, place->buf + part.offset, part.len, READ_WRITE,
	     PRIVATE_ANONYMOUS | MAP_FIXED, -1, 0L);
}

static void map_shared_over(struct place *place, struct part part)
{
	CALL(mmap, place->buf + part.offset, part.len, READ_WRITE,
	     MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0L);
}

/* The destination stays, so that its unmapping cannot stand in for the move. */
static void move_out(struct place *place, struct part part, int flags)
{
	char *elsewhere = host_map(part.len, PRIVATE_ANONYMOUS, -1);

	CALL(mremap, place->buf + part.offset, part.len, part.len,
	     MREMAP_MAYMOVE | MREMAP_FIXED | flags, elsewhere);
}

static void move_away(struct place *place, struct part part)
{
	move_out(place, part, 0);
	fill_hole(place, part);
}

static void move_pages_only(struct place *place, struct part part)
{
	move_out(place, part, MREMAP_DONTUNMAP);
}

static void move_onto(struct place *place, struct part part)
{
	char *other = host_map(part.len, PRIVATE_ANONYMOUS | MAP_POPULATE, -1);

	CALL(mremap, other, part.len, part.len, MREMAP_MAYMOVE | MREMAP_FIXED,
	     place->buf + part.offset);
}

static void shrink_and_grow(struct place *place, struct part part)
{
	CALL(mremap, place->base, PAGE + PLACE_LEN, PAGE + part.offset, 0);
	CALL(mremap, place->base, PAGE + part.offset, PAGE + PLACE_LEN, 0);
}

static void discard(struct place *place, struct part part)
{
	CALL(madvise, place->buf + part.offset, part.len, MADV_DONTNEED);
}

static void discard_locked(struct place *place, struct part part)
{
	SYS(mlock(place->buf, PLACE_LEN));
	CALL(madvise, place->buf + part.offset, part.len, MADV_DONTNEED_LOCKED);
}

static void free_lazily(struct place *place, struct part part)
{
	CALL(madvise, place->buf + part.offset, part.len, MADV_FREE);
	CALL(madvise, place->buf + part.offset, part.len, MADV_PAGEOUT);
}

/* These raise no event of ours. */

static void attach_over(struct place *place, struct part part)
{
	host_segment_over(place->buf + part.offset, part.len, part.raw);
}

static void attach_detach_and_map(struct place *place, struct part part)
{
	attach_over(place, part);
	CALL(shmdt, place->buf + part.offset);
	fill_hole(place, part);
}

/* It stays registered. Where userfaultfd is refused, it is only discarded. */
static void take_over_and_discard(struct place *place, struct part part)
{
	if (!prctl(PR_GET_SECCOMP)) {
		place->fd = host_take_over(place->buf + part.offset, part.len);
		SYS(place->fd);
	}
	discard(place, part);
}

static void take_over_and_map(struct place *place, struct part part)
{
	take_over_and_discard(place, part);
	map_over(place, part);
}

/* Other private memory */

static void obtain_huge(struct place *place)
{
	place->base = host_map(2 * HUGE_PAGE, PRIVATE_ANONYMOUS, -1);
	place->buf = align_up(place->base, HUGE_PAGE);
	SYS(madvise(place->buf, HUGE_PAGE, MADV_HUGEPAGE));
}

static void release_huge(struct place *place)
{
	SYS(munmap(place->base, 2 * HUGE_PAGE));
}

/* The first page of the bss may be the last of the program's file. */
static void obtain_static(struct place *place)
{
	static char bss[3 * PLACE_LEN];

	place->buf = align_up(bss + PAGE, PAGE);
}

void ways_prepare_heap(void)
{
	void *volatile reserve;

	cr_assert(mallopt(M_MMAP_THRESHOLD, 32 * MIB));
	cr_assert(mallopt(M_TRIM_THRESHOLD, 1024 * MIB));
	cr_assert(mallopt(M_TOP_PAD, HEAP_RESERVE));
	reserve = malloc(HEAP_RESERVE);
	free(reserve);
}

static void obtain_break(struct place *place)
{
	place->buf = align_up(sbrk(0), PAGE);
	SYS(brk(place->buf + PLACE_LEN));
}

static void lower_and_raise_break(struct place *place, struct part part)
{
	cr_assert_eq(sbrk(0), place->buf + PLACE_LEN, "malloc() has moved it");
	CALL(brk, place->buf + part.offset);
	CALL(brk, place->buf + PLACE_LEN);
}

/* From the middle, since the block may come back a little to one side. */
static void obtain_block(struct place *place, size_t size)
{
	place->base = malloc(size);
	cr_assert(place->base);
	place->buf = align_up(place->base + size / 2, PAGE);
}

/* At the top of the heap, it might not be trimmed: we have moved the break. */
static void obtain_heap_block(struct place *place)
{
	obtain_block(place, HEAP_BLOCK);
	place->neighbour = malloc(HEAP_BLOCK);
}

static void obtain_mapped_block(struct place *place)
{
	obtain_block(place, MAPPED_BLOCK);
	place->neighbour = NULL;
}

static void release_block(struct place *place)
{
	free(place->neighbour);
	free(place->base);
}

static void allocate_again(struct place *place, size_t size)
{
	place->base = malloc(size);
	cr_assert(place->base && place->base <= place->buf &&
			  place->buf + PLACE_LEN <= place->base + size,
		  "malloc() did not reuse the address");
}

static void free_and_allocate(struct place *place, struct part part)
{
	free(place->base);
	allocate_again(place, MAPPED_BLOCK);
}

static void free_trim_and_allocate(struct place *place, struct part part)
{
	free(place->base);
	cr_assert(malloc_trim(0));
	allocate_again(place, HEAP_BLOCK);
}

/* From deep down, since libc spares the top of a stack when its thread ends. */
static void *lend_stack(void *arg)
{
	struct place *place = arg;
	char stack[4 * PLACE_LEN];

	place->buf = align_up(stack, PAGE);
	pthread_barrier_wait(&place->meeting);
	pthread_barrier_wait(&place->meeting);
	place->buf = NULL;
	return NULL;
}

static void obtain_stack(struct place *place)
{
	cr_assert(!pthread_barrier_init(&place->meeting, NULL, 2));
	cr_assert(!pthread_create(&place->thread, NULL, lend_stack, place));
	pthread_barrier_wait(&place->meeting);
}

static void release_stack(struct place *place)
{
	pthread_barrier_wait(&place->meeting);
	pthread_join(place->thread, NULL);
	pthread_barrier_destroy(&place->meeting);
}

static void replace_thread(struct place *place, struct part part)
{
	const char *old = place->buf;

	release_stack(place);
	obtain_stack(place);
	cr_assert_eq(place->buf, old, "libc did not reuse the stack");
}

/* Shared memory and files, whose pages can go with no event */

static void obtain_file(struct place *place, int flags)
{
	place->fd = host_file(2 * PLACE_LEN);
	place->buf = host_map(PLACE_LEN, flags, place->fd);
}

static void obtain_shared_file(struct place *place)
{
	obtain_file(place, MAP_SHARED);
}

static void obtain_private_file(struct place *place)
{
	obtain_file(place, MAP_PRIVATE);
}

static void obtain_shared(struct place *place)
{
	place->buf = host_map(PLACE_LEN, MAP_SHARED | MAP_ANONYMOUS, -1);
}

static void release_shared(struct place *place)
{
	SYS(munmap(place->buf, PLACE_LEN));
}

static void release_file(struct place *place)
{
	release_shared(place);
	SYS(close(place->fd));
}

static void remove_pages(struct place *place, struct part part)
{
	CALL(madvise, place->buf + part.offset, part.len, MADV_REMOVE);
}

/* No event for this mapping could ever tell of it. */
static void remove_through_alias(struct place *place, struct part part)
{
	char *alias = host_map(PLACE_LEN, MAP_SHARED, place->fd);

	CALL(madvise, alias + part.offset, part.len, MADV_REMOVE);
	SYS(munmap(alias, PLACE_LEN));
}

static void punch_hole(struct place *place, struct part part)
{
	CALL(fallocate, place->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
	     (off_t)part.offset, (off_t)part.len);
}

static void truncate_and_extend(struct place *place, struct part part)
{
	CALL(ftruncate, place->fd, (off_t)part.offset);
	CALL(ftruncate, place->fd, (off_t)PLACE_LEN);
}

static void rearrange_file(struct place *place, struct part part)
{
	CALL(remap_file_pages, place->buf + part.offset, part.len, 0L,
	     PLACE_LEN / PAGE, 0L);
}

static void obtain_segment(struct place *place)
{
	place->buf = host_segment(NULL, PLACE_LEN);
}

static void release_segment(struct place *place)
{
	SYS(shmdt(place->buf));
}

static void detach_and_attach(struct place *place, struct part part)
{
	CALL(shmdt, place->buf);
	host_segment(place->buf, PLACE_LEN);
}

static const struct place_kind
	anonymous = { obtain_anonymous, release_anonymous, true },
	huge = { obtain_huge, release_huge, true },
	bss = { obtain_static, keep, true },
	program_break = { obtain_break, keep, true },
	heap_block = { obtain_heap_block, release_block, true },
	mapped_block = { obtain_mapped_block, release_block, true },
	thread_stack = { obtain_stack, release_stack, true },
	shared = { obtain_shared, release_shared, false },
	shared_file = { obtain_shared_file, release_file, false },
	private_file = { obtain_private_file, release_file, false },
	segment = { obtain_segment, release_segment, false };

#define WAY(memory, how) \
	.name = #memory ", " #how, .kind = &(memory), .replace = (how)

const struct way ways[] = {
	{ WAY(anonymous, unmap_and_map) },
	{ WAY(anonymous, map_over) },
	{ WAY(anonymous, map_shared_over) },
	{ WAY(anonymous, move_away) },
	{ WAY(anonymous, move_pages_only) },
	{ WAY(anonymous, move_onto) },
	{ WAY(anonymous, shrink_and_grow) },
	{ WAY(anonymous, discard) },
	{ WAY(anonymous, discard_locked) },
	{ WAY(anonymous, free_lazily), .spares_pins = true },
	{ WAY(anonymous, attach_over) },
	{ WAY(anonymous, attach_detach_and_map) },
	{ WAY(anonymous, take_over_and_discard) },
	{ WAY(anonymous, take_over_and_map) },
	{ WAY(huge, discard) },
	{ WAY(bss, discard) },
	{ WAY(program_break, lower_and_raise_break) },
	{ WAY(heap_block, free_trim_and_allocate), .ignores_part = true },
	{ WAY(mapped_block, free_and_allocate), .ignores_part = true },
	{ WAY(thread_stack, replace_thread), .ignores_part = true },
	{ WAY(shared, remove_pages) },
	{ WAY(shared_file, remove_through_alias) },
	{ WAY(shared_file, punch_hole) },
	{ WAY(shared_file, truncate_and_extend) },
	{ WAY(shared_file, rearrange_file) },
	{ WAY(private_file, truncate_and_extend) },
	{ WAY(private_file, discard) },
	{ WAY(segment, detach_and_attach) },
};

const size_t way_count = BED_COUNT(ways);
