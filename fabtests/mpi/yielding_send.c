/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An MPI_Send() to preload where ranks share a processor. That of Open MPI's
 * mtl ofi polls without yielding, whatever mpi_yield_when_idle says, so a send
 * that needs the other rank would last until the scheduler's next tick.
 */
#include <mpi.h>

/* Both providers inject this much, so Open MPI has nothing to wait for. */
#define INJECTED_BYTES 128

__attribute__((visibility("default"))) int MPI_Send(const void *buf, int count,
						    MPI_Datatype datatype,
						    int dest, int tag,
						    MPI_Comm comm)
{
	MPI_Request request;
	int ret;

	if (datatype == MPI_BYTE && count <= INJECTED_BYTES)
		return PMPI_Send(buf, count, datatype, dest, tag, comm);
	ret = PMPI_Isend(buf, count, datatype, dest, tag, comm, &request);
	return ret ? ret : PMPI_Wait(&request, MPI_STATUS_IGNORE);
}
