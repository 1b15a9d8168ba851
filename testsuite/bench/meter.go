package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The processes that are reported on.
const (
	agentProcess   = "agent"
	hubProcess     = "hub"
	commandProcess = "CLI"
	benchProcess   = "bench"
	serverProcess  = "API server"
	etcdProcess    = "etcd"
)

// tick is the unit of times in /proc, on every architecture that Go supports.
const tick = 10 * time.Millisecond

// usage is what the processes of one kind took: their CPU time together, and the highest peak of any, in MiB.
type usage struct {
	cpu  time.Duration
	peak float64
}

func (u usage) with(other usage) usage {
	return usage{cpu: u.cpu + other.cpu, peak: max(u.peak, other.peak)}
}

// meter measures processes from begin to end.
type meter struct {
	daemons map[string][]int
	before  map[int]time.Duration
	// agentPeak is the most that any agent has had, as of the last begin or end.
	agentPeak float64

	mu       sync.Mutex
	commands usage
}

func (m *meter) begin(daemons map[string][]int) error {
	m.daemons, m.before = daemons, map[int]time.Duration{}
	if _, err := m.end(); err != nil {
		return err
	}
	m.commands = usage{}
	for _, pids := range daemons {
		for _, pid := range pids {
			// This sets the peak back to the present size, and does nothing else.
			err := os.WriteFile(procFile(pid, "clear_refs"), []byte("5"), 0)
			if err == nil {
				m.before[pid], err = cpuOf(pid)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *meter) end() (map[string]usage, error) {
	used := map[string]usage{commandProcess: m.commands}
	for name, pids := range m.daemons {
		for _, pid := range pids {
			cpu, cpuErr := cpuOf(pid)
			size, err := memoryOf(pid)
			if err := errors.Join(cpuErr, err); err != nil {
				return nil, fmt.Errorf("measure the %s: %w", name, err)
			}
			for _, child := range childrenOf(pid) {
				// A child shares the pages of the program's file.
				own, _ := memoryOf(child) // It may just have ended.
				size.peak += max(0, own.peak-own.file)
			}
			used[name] = used[name].with(usage{cpu: cpu - m.before[pid], peak: size.peak})
		}
	}
	// The commands were the benchmark's children, so its own times include theirs.
	own := used[benchProcess]
	own.cpu = max(0, own.cpu-m.commands.cpu)
	used[benchProcess] = own
	m.agentPeak = max(m.agentPeak, used[agentProcess].peak)
	return used, nil
}

// run runs a command, and counts it. It samples the peak, as the one that wait4 gives includes the parent's.
func (m *meter) run(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for peak := 0.0; ; {
		select {
		case <-time.After(50 * time.Millisecond):
			size, _ := memoryOf(cmd.Process.Pid) // It may just have ended.
			peak = max(peak, size.peak)
		case err := <-done:
			m.mu.Lock()
			m.commands = m.commands.with(usage{cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), peak: peak})
			m.mu.Unlock()
			return err
		}
	}
}

func procFile(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

// childrenOf returns the running children of a process, such as those in which an agent renders.
func childrenOf(pid int) (children []int) {
	if pid == os.Getpid() {
		return nil // They are reported under their own names.
	}
	lists, _ := filepath.Glob(procFile(pid, "task/*/children")) // The pattern is well formed.
	for _, list := range lists {
		text, _ := os.ReadFile(list) // Its thread may just have ended.
		for field := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(field)
			children = append(children, child)
		}
	}
	return children
}

// cpuOf includes the time of a process's children.
func cpuOf(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(procFile(pid, "stat"))
	if err != nil {
		return 0, err
	}
	cpu, err := parseCPU(string(stat))
	for _, child := range childrenOf(pid) {
		more, _ := cpuOf(child) // It may just have ended.
		cpu += more
	}
	return cpu, err
}

// parseCPU adds up user and system time, with that of children that have ended. They follow the program's name, which may hold anything.
func parseCPU(stat string) (time.Duration, error) {
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 15 {
		return 0, fmt.Errorf("no times in %q", stat)
	}
	var cpu time.Duration
	for _, field := range fields[11:15] {
		ticks, err := strconv.Atoi(field)
		if err != nil {
			return 0, err
		}
		cpu += time.Duration(ticks) * tick
	}
	return cpu, nil
}

// memory is a resident set, in MiB.
type memory struct{ resident, anonymous, file, peak float64 }

func memoryOf(pid int) (memory, error) {
	status, err := os.ReadFile(procFile(pid, "status"))
	if err != nil {
		return memory{}, err
	}
	return parseMemory(string(status))
}

func parseMemory(status string) (memory, error) {
	var m memory
	for name, field := range map[string]*float64{"VmRSS": &m.resident, "RssAnon": &m.anonymous, "RssFile": &m.file, "VmHWM": &m.peak} {
		_, rest, _ := strings.Cut(status, "\n"+name+":")
		if _, err := fmt.Sscan(rest, field); err != nil {
			return memory{}, fmt.Errorf("the process has no %s: it has ended", name)
		}
		*field /= 1024
	}
	return m, nil
}
