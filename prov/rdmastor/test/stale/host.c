/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "stale/host.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "bed/internal.h"
#include "fi/objects.h"

/* Older headers lack these. */
#define USER_MODE_ONLY 1
#define NEW_USERFAULTFD _IO(0xAA, 0x00)

char *host_map(size_t len, int flags, int fd)
{
	char *addr = mmap(NULL, len, READ_WRITE, flags, fd, 0);

	SYS(addr);
	return addr;
}

void host_map_over(void *addr, size_t len)
{
	SYS(mmap(addr, len, READ_WRITE, PRIVATE_ANONYMOUS | MAP_FIXED, -1, 0));
}

char *host_map_apart(size_t len)
{
	char *addr = mmap(NULL, len + 2 * PAGE, PROT_NONE, PRIVATE_ANONYMOUS,
			  -1, 0);

	SYS(addr);
	host_map_over(addr + PAGE, len);
	return addr + PAGE;
}

int host_file(size_t len)
{
	int fd = memfd_create("stale", 0);

	SYS(fd);
	SYS(ftruncate(fd, (off_t)len));
	return fd;
}

static char *attach(void *addr, size_t len, int flags, bool raw)
{
	int id = shmget(IPC_PRIVATE, len, 0600);

	SYS(id);
	addr = raw ? (void *)syscall(SYS_shmat, id, addr, flags) :
		     shmat(id, addr, flags);
	SYS(shmctl(id, IPC_RMID, NULL));
	SYS(addr);
	return addr;
}

char *host_segment(void *addr, size_t len)
{
	return attach(addr, len, 0, false);
}

void host_segment_over(void *addr, size_t len, bool raw)
{
	attach(addr, len, SHM_REMAP, raw);
}

int host_take_over(void *addr, size_t len)
{
	struct uffdio_register request = { .range = { (uintptr_t)addr, len },
					   .mode = UFFDIO_REGISTER_MODE_WP };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | USER_MODE_ONLY);

	SYS(fd);
	SYS(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	if (ioctl(fd, UFFDIO_UNREGISTER, &request.range)) {
		close(fd);
		return -1;
	}
	SYS(ioctl(fd, UFFDIO_REGISTER, &request));
	return fd;
}

static pid_t run_if_child(pid_t child, void (*body)(void))
{
	SYS(child);
	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	bed_list_clear(&bed_nodes);
	body();
	_exit(0);
}

#ifdef __SANITIZE_ADDRESS__
static void each_domain_lock(void (*action)(struct rs_mutex *lock))
{
	for (size_t i = 0; i < bed_nodes.count; i++) {
		const struct bed_node *node = bed_nodes.items[i];

		if (node->info && node->domain && !node->config.sibling)
			action(&((struct rs_fi_domain *)node->domain)
					->core.lock);
	}
}

static bool others_sleep(void)
{
	size_t awake = 0;
	glob_t threads;

	cr_assert(!glob("/proc/self/task/*/stat", 0, NULL, &threads));
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		int fd = open(threads.gl_pathv[i], O_RDONLY);
		char text[128] = "";

		awake += read(fd, text, sizeof(text) - 1) > 0 &&
			 !strstr(text, ") S ");
		close(fd);
	}
	globfree(&threads);
	return awake == 1;
}

/*
 * GCC's ASan does not lock its allocator for a fork, so a child could inherit a
 * lock from a progress thread. Those wait for their domain's lock meanwhile.
 */
static pid_t fork_safely(void)
{
	pid_t child;

	each_domain_lock(rs_mutex_lock);
	WORLD_UNTIL(others_sleep(), world_idle());
	child = fork();
	if (child)
		each_domain_lock(rs_mutex_unlock);
	return child;
}
#else
#define fork_safely fork
#endif

pid_t host_fork(void (*body)(void))
{
	return run_if_child(fork_safely(), body);
}

pid_t host_fork_raw(void (*body)(void))
{
	return run_if_child((pid_t)syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L),
			    body);
}

void host_join(pid_t child)
{
	int status = 0;

	BED_UNTIL(waitpid(child, &status, WNOHANG) == child);
	cr_assert(!status, "the child failed, with wait status %#x", status);
}

void host_refuse_userfaultfd(bool has_device)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl,
			 has_device ? 3 : 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NEW_USERFAULTFD, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { BED_COUNT(rules), rules };

	SYS(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
	SYS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}
