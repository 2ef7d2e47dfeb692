/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What stands in for the guest when a test runs on the machine itself. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/ipv6.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/addr.h"
#include "bed/real.h"
#include "stale/host.h"

#define OWN_ADDR "192.0.2.1"
#define OWN_ADDR6 "fd00::1"
#define FOREIGN_ADDR "198.51.100.1"

static bool is_inside;

static void map_to_root(const char *path, unsigned int id)
{
	int fd = open(path, O_WRONLY);

	SYS(dprintf(fd, "0 %u 1", id));
	close(fd);
}

/* Some kernels grant a user namespace, and then no right within it. */
static bool enter_namespaces(void)
{
	const unsigned int uid = geteuid();

	if (unshare(CLONE_NEWNS)) {
		if (unshare(CLONE_NEWUSER))
			return false;
		if (unshare(CLONE_NEWNS))
			return false;
		map_to_root("/proc/self/uid_map", uid);
	}
	return !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
	       !unshare(CLONE_NEWNET);
}

/* It fails in a kernel without IPv6, and the loopback address then serves. */
static void configure(int family, unsigned long request, const void *arg)
{
	int fd = socket(family, SOCK_DGRAM, 0);

	ioctl(fd, request, arg);
	close(fd);
}

void sandbox_enter(void)
{
	const struct ifreq up = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	struct ifreq alias = { .ifr_name = "lo:0" };
	struct sockaddr_in addr = { .sin_family = AF_INET };
	struct in6_ifreq alias6 = { .ifr6_prefixlen = 64, .ifr6_ifindex = 1 };

	is_inside = enter_namespaces();
	if (!is_inside)
		return;
	inet_pton(AF_INET, OWN_ADDR, &addr.sin_addr);
	memcpy(&alias.ifr_addr, &addr, sizeof(addr));
	inet_pton(AF_INET6, OWN_ADDR6, &alias6.ifr6_addr);
	configure(AF_INET, SIOCSIFFLAGS, &up);
	configure(AF_INET, SIOCSIFADDR, &alias);
	configure(AF_INET6, SIOCSIFADDR, &alias6);
}

void sandbox_need(const char *why)
{
	if (!is_inside)
		runner_omit("namespaces of its own", why);
}

const char *sandbox_addr(int family)
{
	static struct rs_addr_text texts[2];
	struct rs_addr_text *text = &texts[family == AF_INET6];
	union rs_addr addr;

	if (!*text->text) {
		cr_assert(!rs_addr_of_host(&addr, (sa_family_t)family));
		*text = rs_addr_format_host(&addr);
	}
	return text->text;
}

const char *sandbox_foreign_addr(void)
{
	sandbox_need("it names another host");
	return FOREIGN_ADDR;
}

void sandbox_refuse_cma(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 0,
			 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { BED_COUNT(rules), rules };

	SYS(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
	cr_assert(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			   SECCOMP_FILTER_FLAG_TSYNC, &program));
}
