/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* node-speed-mpi: the cases between two ranks. */
#include <sys/mman.h>

#include "mpi/check.h"
#include "node/speed.h"

static MPI_Request requests[MAX_WINDOW];

static const struct ft_option options[] = { SPEED_OPTIONS, { 0 } };

static const struct ft_command command = {
	"mpirun -n 2 --bind-to core node-speed-mpi [OPTION...]\n\n"
	"Times messages between two ranks. Prints the median nanoseconds of each case.",
	options,
	.listed = &speed_cases,
};

static void send_message(const void *buffer, size_t size)
{
	MPI_Send(buffer, (int)size, MPI_BYTE, job.partner, 0, job.comm);
}

static void receive_message(void *buffer, size_t size)
{
	MPI_Recv(buffer, (int)size, MPI_BYTE, job.partner, 0, job.comm,
		 MPI_STATUS_IGNORE);
}

static void start_sending(const void *buffer, size_t size, size_t slot)
{
	MPI_Isend(buffer, (int)size, MPI_BYTE, job.partner, 0, job.comm,
		  &requests[slot]);
}

static void start_receiving(void *buffer, size_t size, size_t slot)
{
	MPI_Irecv(buffer, (int)size, MPI_BYTE, job.partner, 0, job.comm,
		  &requests[slot]);
}

static void wait_all(size_t slots)
{
	MPI_Waitall((int)slots, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv)
{
	static const struct link link = { send_message, receive_message,
					  start_sending, start_receiving,
					  wait_all };

	ft_parse_options(&command, argc, argv);
	job.section = "speed";
	start_job(MPI_THREAD_SINGLE);
	if (job.ranks != 2) {
		MPI_Finalize();
		ft_usage_error("start two ranks with mpirun");
	}
	time_link(&link, job.rank == 0, ft_map(NULL, BUFFER_BYTES, MAP_PRIVATE),
		  "mpi");
	MPI_Finalize();
	return 0;
}
