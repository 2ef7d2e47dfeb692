/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <stdlib.h>
#include <string.h>

#include "mpi/window.h"

struct window window_open(const struct job *job, enum window_kind kind,
			  enum window_sync sync, size_t size)
{
	struct window window = { .kind = kind, .sync = sync };
	char *zeros = ft_alloc(1, size);
	MPI_Aint start = 0;
	MPI_Info info;

	/* Without these MPICH sends its updates as messages, not as atomics. */
	MPI_Info_create(&info);
	MPI_Info_set(info, "disable_shm_accumulate", "true");
	MPI_Info_set(info, "accumulate_ops", "same_op");
	if (kind == WINDOW_ALLOCATED) {
		MPI_Win_allocate((MPI_Aint)size, 1, info, job->comm,
				 &window.base, &window.win);
	} else if (kind == WINDOW_CREATED) {
		window.base = ft_alloc(1, size);
		MPI_Win_create(window.base, (MPI_Aint)size, 1, info, job->comm,
			       &window.win);
	} else {
		window.base = ft_alloc(1, size);
		MPI_Win_create_dynamic(info, job->comm, &window.win);
		MPI_Win_attach(window.win, window.base, (MPI_Aint)size);
		MPI_Get_address(window.base, &start);
	}
	MPI_Info_free(&info);
	window.starts = ft_alloc((size_t)job->ranks, sizeof(start));
	MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT,
		      job->comm);
	window_store(job, &window, zeros, size);
	free(zeros);
	return window;
}

void window_close(struct window *window)
{
	if (window->kind == WINDOW_DYNAMIC)
		MPI_Win_detach(window->win, window->base);
	MPI_Win_free(&window->win);
	if (window->kind != WINDOW_ALLOCATED)
		free(window->base);
	free(window->starts);
}

void epoch_begin(const struct job *job, const struct window *window)
{
	if (window->sync == BY_FENCE) {
		MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
		return;
	}
	MPI_Barrier(job->comm);
	/* Open MPI's osc pt2pt hangs in an unlock while it holds another. */
	MPI_Win_lock_all(0, window->win);
}

void epoch_end(const struct job *job, const struct window *window)
{
	if (window->sync == BY_FENCE) {
		MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
		return;
	}
	MPI_Win_unlock_all(window->win);
	MPI_Barrier(job->comm);
}

static void copy_locally(const struct job *job, const struct window *window,
			 void *to, const void *from, size_t size)
{
	if (window->sync == BY_LOCK)
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job->rank, 0, window->win);
	memcpy(to, from, size);
	if (window->sync == BY_LOCK)
		MPI_Win_unlock(job->rank, window->win);
}

void window_store(const struct job *job, const struct window *window,
		  const void *bytes, size_t size)
{
	copy_locally(job, window, window->base, bytes, size);
}

void window_load(const struct job *job, const struct window *window,
		 void *bytes, size_t size)
{
	copy_locally(job, window, bytes, window->base, size);
}
