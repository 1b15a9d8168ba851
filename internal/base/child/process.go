package child

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"
)

// checkInterval is how often a child's memory is read during a request.
const checkInterval = 5 * time.Millisecond

// outOfMemory is what Go's runtime prints when the system refuses it memory.
const outOfMemory = "out of memory"

var errLetGo = errors.New("the child is no longer needed")

// process is one child, as its parent sees it.
type process struct {
	cmd      *exec.Cmd
	requests *gob.Encoder
	replies  *gob.Decoder
	output   head
	// alive ends when the child is killed or exits. Its cause is the first reason for that.
	alive context.Context
	kill  context.CancelCauseFunc
	// exited is closed once the child has exited, and output is whole.
	exited chan struct{}
	idle   *time.Timer
}

func start(name string, memory int64) (*process, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	p := &process{exited: make(chan struct{})}
	p.alive, p.kill = context.WithCancelCause(context.Background())
	p.cmd = exec.CommandContext(p.alive, path, flag, name, strconv.FormatInt(memory, 10))
	p.cmd.Args[0] = os.Args[0]
	// A child is in use for seconds, and collecting the little garbage of its start would be a third of that start's cost.
	p.cmd.Env = append(os.Environ(), collector+"=off")
	p.cmd.Stderr = &p.output
	// A process that the work started may outlive it, and hold its output open.
	p.cmd.WaitDelay = time.Second
	requests, err := p.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.requests, p.replies = gob.NewEncoder(requests), gob.NewDecoder(replies)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // failure reads the state.
		p.kill(errLetGo)
		close(p.exited)
	}()
	return p, nil
}

func (p *process) rest(idle time.Duration) {
	p.idle = time.AfterFunc(idle, func() { p.kill(errLetGo) })
}

// wake ends a rest, and reports whether the child is still there.
func (p *process) wake() bool {
	p.output.reset()
	return p.idle.Stop() && p.alive.Err() == nil
}

func (p *process) exchange(message, reply any) error {
	if err := p.requests.Encode(message); err != nil {
		return err
	}
	return p.replies.Decode(reply)
}

// failure ends the child, and says why an exchange with it failed.
func (p *process) failure(err error) error {
	_, pipeBroke := errors.AsType[*os.PathError](err)
	if !pipeBroke && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		p.kill(fmt.Errorf("talk to a child process: %w", err))
	}
	<-p.exited
	if cause := context.Cause(p.alive); !errors.Is(cause, errLetGo) {
		return cause
	}
	output := p.output.String()
	if strings.Contains(output, outOfMemory) || strings.Contains(output, "fatal error: stack overflow") {
		return ErrMemory
	}
	return &DiedError{State: p.cmd.ProcessState.String(), Crashed: p.cmd.ProcessState.Exited(), Output: output}
}

// watch kills a child whose request passes a limit, or is no longer wanted.
type watch struct {
	clock    *time.Timer
	deadline time.Time
	stop     func()
}

func (p *process) watch(ctx context.Context, limits Limits) *watch {
	w := &watch{deadline: time.Now().Add(limits.Time), clock: time.AfterFunc(limits.Time, func() { p.kill(ErrTime) })}
	over := make(chan struct{})
	var watching sync.WaitGroup
	w.stop = func() {
		w.clock.Stop()
		close(over)
		watching.Wait()
	}
	watching.Go(func() {
		checks := time.Tick(checkInterval)
		for {
			select {
			case <-over:
				return
			case <-ctx.Done():
				p.kill(context.Cause(ctx))
				return
			case <-checks:
				if exceeds(p.cmd.Process.Pid, limits.Memory) {
					p.kill(ErrMemory)
					return
				}
			}
		}
	})
	return w
}

// pauseDuring stops the request's clock while the parent is the one at work.
func (w *watch) pauseDuring(work func()) {
	w.clock.Stop()
	left := time.Until(w.deadline)
	work()
	w.deadline = time.Now().Add(left)
	w.clock.Reset(left)
}

// head keeps the start of what is written to it.
type head struct {
	mu   sync.Mutex
	kept []byte
}

func (h *head) Write(data []byte) (int, error) {
	const most = 16 << 10
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kept = append(h.kept, data[:min(len(data), most-len(h.kept))]...)
	return len(data), nil
}

func (h *head) reset() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kept = nil
}

func (h *head) String() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return string(h.kept)
}
