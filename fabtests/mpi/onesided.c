/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The sections on one-sided calls: puts, gets, and what locks promise. */
#include "mpi/check.h"

#define WINDOW_SIZE (2 * FT_MIB)

/* Odd, so that nothing relies on alignment. */
#define PIECE_SIZE ((size_t)101)
#define PIECES ((size_t)40)

#define EXCLUSIVE_TURNS 10

enum window_kind {
	CREATED,
	ALLOCATED,
	DYNAMIC,
	WINDOW_KINDS
};

enum window_sync {
	BY_FENCE,
	BY_LOCK
};

MPI_Win win;

static struct {
	enum window_kind kind;
	enum window_sync sync;
	char *base;
	MPI_Aint *starts; /* each rank's displacement of its first byte */
} window;

static const size_t sizes[] = { 1, SMALL_SIZE, 3000, LARGE_SIZE, FT_MIB + 1 };

#define PAYLOADS FT_ARRAY_SIZE(sizes)

/* Every rank runs @check on a new window of zeros. */
static void with_window(enum window_kind kind, enum window_sync sync,
			void (*check)(void))
{
	char *zeros = ft_alloc(1, WINDOW_SIZE);
	MPI_Aint start = 0;
	MPI_Info info;

	window.kind = kind;
	window.sync = sync;
	window.base = kind == ALLOCATED ? NULL : ft_alloc(1, WINDOW_SIZE);
	/* Without these MPICH sends its updates as messages, not as atomics. */
	MPI_Info_create(&info);
	MPI_Info_set(info, "disable_shm_accumulate", "true");
	MPI_Info_set(info, "accumulate_ops", "same_op");
	if (kind == ALLOCATED) {
		MPI_Win_allocate(WINDOW_SIZE, 1, info, job.comm, &window.base,
				 &win);
	} else if (kind == CREATED) {
		MPI_Win_create(window.base, WINDOW_SIZE, 1, info, job.comm,
			       &win);
	} else {
		MPI_Win_create_dynamic(info, job.comm, &win);
		MPI_Win_attach(win, window.base, WINDOW_SIZE);
		MPI_Get_address(window.base, &start);
	}
	MPI_Info_free(&info);
	window.starts = ft_alloc((size_t)job.ranks, sizeof(start));
	MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT,
		      job.comm);
	window_store(zeros, WINDOW_SIZE);
	free(zeros);

	check();

	if (kind == DYNAMIC)
		MPI_Win_detach(win, window.base);
	MPI_Win_free(&win);
	if (kind != ALLOCATED)
		free(window.base);
	free(window.starts);
}

MPI_Aint window_at(int rank, size_t offset)
{
	return window.starts[rank] + (MPI_Aint)offset;
}

void epoch_begin(void)
{
	if (window.sync == BY_FENCE) {
		MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
		return;
	}
	MPI_Barrier(job.comm);
	/* Open MPI's osc pt2pt hangs in an unlock while it holds another. */
	MPI_Win_lock_all(0, win);
}

void epoch_end(void)
{
	if (window.sync == BY_FENCE) {
		MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
		return;
	}
	MPI_Win_unlock_all(win);
	MPI_Barrier(job.comm);
}

static void copy_locally(void *to, const void *from, size_t size)
{
	if (window.sync == BY_LOCK)
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job.rank, 0, win);
	memcpy(to, from, size);
	if (window.sync == BY_LOCK)
		MPI_Win_unlock(job.rank, win);
}

void window_store(const void *bytes, size_t size)
{
	copy_locally(window.base, bytes, size);
}

void window_load(void *bytes, size_t size)
{
	copy_locally(bytes, window.base, size);
}

/* The payloads lie end to end in the window, with a guard after each. */
static size_t offset_of(size_t index)
{
	size_t offset = 0;

	while (index--)
		offset += sizes[index] + FT_GUARD_SIZE;
	return offset;
}

static struct message payload(int source, size_t index)
{
	return (struct message){ source, 0, sizes[index],
				 index * WINDOW_KINDS + window.kind };
}

static void put_payload(const char *bytes, size_t index)
{
	MPI_Put(bytes, (int)sizes[index], MPI_BYTE, job.next,
		window_at(job.next, offset_of(index)), (int)sizes[index],
		MPI_BYTE, win);
}

/* Puts this rank's payloads to the next rank, or gets the next rank's. */
static void check_put_or_get(bool puts)
{
	size_t total = offset_of(PAYLOADS);
	char *from = ft_alloc(1, total), *to = ft_alloc(1, total);

	for (size_t i = 0; i < PAYLOADS; i++) {
		message_fill(payload(job.rank, i), from + offset_of(i));
		ft_guard_set(to + offset_of(i) + sizes[i]);
	}
	window_store(puts ? to : from, total);
	epoch_begin();
	for (size_t i = 0; i < PAYLOADS; i++)
		if (puts)
			put_payload(from + offset_of(i), i);
		else
			MPI_Get(to + offset_of(i), (int)sizes[i], MPI_BYTE,
				job.next, window_at(job.next, offset_of(i)),
				(int)sizes[i], MPI_BYTE, win);
	epoch_end();
	if (puts)
		window_load(to, total);
	for (size_t i = 0; i < PAYLOADS; i++) {
		expect_bytes(payload(puts ? job.previous : job.next, i),
			     to + offset_of(i));
		ft_expect(ft_guard_intact(to + offset_of(i) + sizes[i]),
			  "a transfer of %zu bytes went too far", sizes[i]);
	}
	free(from);
	free(to);
}

/* Scatters a payload into every other piece, and gathers it again. */
static void check_strided(void)
{
	static const char gap[PIECE_SIZE];
	char pieces[PIECES][2][PIECE_SIZE] = { 0 };
	char joined[PIECES * PIECE_SIZE];
	struct message message = { job.rank, 0, sizeof(joined), PIECES };
	MPI_Aint start = window_at(job.next, 0);
	MPI_Datatype strided;

	MPI_Type_vector(PIECES, PIECE_SIZE, 2 * PIECE_SIZE, MPI_BYTE, &strided);
	MPI_Type_commit(&strided);
	window_store(pieces, sizeof(pieces));
	message_fill(message, joined);
	epoch_begin();
	MPI_Put(joined, sizeof(joined), MPI_BYTE, job.next, start, 1, strided,
		win);
	epoch_end();

	memset(joined, 0, sizeof(joined));
	epoch_begin();
	MPI_Get(joined, sizeof(joined), MPI_BYTE, job.next, start, 1, strided,
		win);
	epoch_end();
	expect_bytes(message, joined);
	MPI_Type_free(&strided);

	window_load(pieces, sizeof(pieces));
	for (size_t i = 0; i < PIECES; i++) {
		memcpy(joined + i * PIECE_SIZE, pieces[i][0], PIECE_SIZE);
		ft_expect(!memcmp(pieces[i][1], gap, PIECE_SIZE),
			  "a strided put wrote into gap %zu", i);
	}
	message.source = job.previous;
	expect_bytes(message, joined);
}

/* A get and a put lose increments unless the lock keeps the others out. */
static void check_exclusion(void)
{
	MPI_Aint counter = window_at(0, 0);
	int count = 0;

	window_store(&count, sizeof(count));
	MPI_Barrier(job.comm);
	for (int turn = 0; turn < EXCLUSIVE_TURNS; turn++) {
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
		MPI_Get(&count, 1, MPI_INT, 0, counter, 1, MPI_INT, win);
		MPI_Win_flush(0, win);
		count++;
		MPI_Put(&count, 1, MPI_INT, 0, counter, 1, MPI_INT, win);
		MPI_Win_unlock(0, win);
	}
	MPI_Barrier(job.comm);
	window_load(&count, sizeof(count));
	ft_expect(job.rank || count == EXCLUSIVE_TURNS * job.ranks,
		  "%d increments under an exclusive lock came to %d",
		  EXCLUSIVE_TURNS * job.ranks, count);
}

/* What was flushed is in the target's memory before a later message comes. */
static void check_flush(void)
{
	epoch_begin();
	for (size_t i = 0; i < PAYLOADS; i++) {
		struct message message = { job.rank, 0, sizes[i], ~i };
		char *out = message_create(message);

		put_payload(out, i);
		MPI_Win_flush(job.next, win);
		free(out);
		MPI_Sendrecv(NULL, 0, MPI_BYTE, job.next, 0, NULL, 0, MPI_BYTE,
			     job.previous, 0, job.comm, MPI_STATUS_IGNORE);
		MPI_Win_sync(win);
		message.source = job.previous;
		expect_bytes(message, window.base + offset_of(i));
	}
	epoch_end();
}

static void check_all_calls(void)
{
	check_put_or_get(true);
	check_put_or_get(false);
	check_strided();
	check_updates();
	if (window.sync == BY_LOCK) {
		check_exclusion();
		check_flush();
	}
}

void check_under_fence(void)
{
	with_window(CREATED, BY_FENCE, check_all_calls);
	if (!job.quick)
		with_window(ALLOCATED, BY_FENCE, check_all_calls);
}

void check_under_lock(void)
{
	with_window(CREATED, BY_LOCK, check_all_calls);
	if (!job.quick)
		with_window(ALLOCATED, BY_LOCK, check_all_calls);
}

/* A section of its own, since Open MPI 4.1's osc rdma hangs in it. */
void check_dynamic_window(void)
{
	with_window(DYNAMIC, BY_LOCK, check_all_calls);
}

void check_threads(void)
{
	with_window(CREATED, BY_LOCK, check_threads_on_window);
}

/* It needs no network, but flags that choose one can take it away. */
void check_shared_window(void)
{
	int *mine, *theirs, rank, ranks, next, unit;
	MPI_Aint size;
	MPI_Comm host;

	MPI_Comm_split_type(job.comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
			    &host);
	MPI_Comm_rank(host, &rank);
	MPI_Comm_size(host, &ranks);
	next = (rank + 1) % ranks;
	MPI_Win_allocate_shared(sizeof(*mine), 1, MPI_INFO_NULL, host, &mine,
				&win);
	MPI_Win_shared_query(win, next, &size, &unit, &theirs);
	MPI_Win_fence(0, win);
	*mine = ~rank;
	MPI_Win_fence(0, win);
	ft_expect(*theirs == ~next, "a neighbour's store did not show");
	MPI_Win_free(&win);
	MPI_Comm_free(&host);
}
