package child

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var testJob = Job[string, int]{Name: "test", Work: obey}

func init() { testJob.Serve() }

var hoard []string

// obey does as it is told, and returns its process's ID.
func obey(order string, ask Ask) (int, error) {
	switch order {
	case "grow":
		for range 1000 {
			hoard = append(hoard, strings.Repeat("x", 1<<20))
		}
	case "grow at once":
		hoard = append(hoard, strings.Repeat("x", 1<<30))
	case "grow past the machine":
		hoard = append(hoard, strings.Repeat("x", 1<<36))
	case "litter":
		for range 500 {
			hoard = []string{strings.Repeat("x", 1<<20)}
		}
	case "hang":
		time.Sleep(time.Hour)
	case "tell and hang":
		ask([]byte(strconv.Itoa(os.Getpid())))
		time.Sleep(time.Hour)
	case "ask":
		fmt.Println("what work prints is not a reply")
		return strconv.Atoi(string(ask([]byte("6*7"))))
	case "fail":
		return 0, errors.New("no such chart")
	case "panic":
		panic("hunter2")
	}
	return os.Getpid(), nil
}

var roomy = Limits{Memory: 128 << 20, Time: time.Minute, Children: 1, Idle: time.Minute}

func pidOf(t *testing.T, pool *Pool[string, int]) int {
	t.Helper()
	pid, err := pool.Do(t.Context(), "", nil)
	require.NoError(t, err)
	return pid
}

func awaitExit(t *testing.T, pid int) {
	t.Helper()
	require.Eventually(t, func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ")
	}, 30*time.Second, 5*time.Millisecond)
}

func TestOneChildServesRequestsThatFailOrLeaveGarbage(t *testing.T) {
	pool := testJob.Pool(roomy)
	first := pidOf(t, pool)
	require.NotEqual(t, os.Getpid(), first)
	_, err := pool.Do(t.Context(), "fail", nil)
	require.Equal(t, &WorkError{Text: "no such chart"}, err)
	_, err = pool.Do(t.Context(), "litter", nil)
	require.NoError(t, err)
	require.Equal(t, first, pidOf(t, pool))
}

func TestWorkOverTheMemoryLimitFailsAlone(t *testing.T) {
	pool := testJob.Pool(roomy)
	for _, order := range []string{"grow", "grow at once", "grow past the machine"} {
		_, err := pool.Do(t.Context(), order, nil)
		require.ErrorIs(t, err, ErrMemory, order)
		pidOf(t, pool)
	}
}

func TestTheTimeLimitCountsOnlyTheChildsTime(t *testing.T) {
	limits := roomy
	limits.Time = time.Second
	pool := testJob.Pool(limits)
	_, err := pool.Do(t.Context(), "hang", nil)
	require.ErrorIs(t, err, ErrTime)

	got, err := pool.Do(t.Context(), "ask", func(question []byte) []byte {
		require.Equal(t, "6*7", string(question))
		<-time.After(limits.Time * 3 / 2)
		return []byte("42")
	})
	require.NoError(t, err)
	require.Equal(t, 42, got)
}

func TestAPanicIsNotQuoted(t *testing.T) {
	pool := testJob.Pool(roomy)
	_, err := pool.Do(t.Context(), "panic", nil)
	var died *DiedError
	require.ErrorAs(t, err, &died)
	require.True(t, died.Crashed)
	require.Contains(t, died.Output, "hunter2")
	require.NotContains(t, err.Error(), "hunter2")
	pidOf(t, pool)
}

func TestAChildThatIsKilledFailsOnlyTheRequestUnderWay(t *testing.T) {
	kill := func(pid int) {
		process, err := os.FindProcess(pid)
		require.NoError(t, err)
		require.NoError(t, process.Kill())
	}
	pool := testJob.Pool(roomy)
	first := pidOf(t, pool)
	_, err := pool.Do(t.Context(), "tell and hang", func([]byte) []byte { kill(first); return nil })
	var died *DiedError
	require.ErrorAs(t, err, &died)
	require.False(t, died.Crashed, "the work is not at fault")

	idle := pidOf(t, pool)
	kill(idle)
	resting := <-pool.first
	<-resting.exited
	pool.first <- resting
	require.NotEqual(t, idle, pidOf(t, pool))
}

func TestASecondChildWorksWhileTheFirstHangs(t *testing.T) {
	limits := roomy
	limits.Children = 2
	pool := testJob.Pool(limits)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	hanging, ended := make(chan string), make(chan error)
	go func() {
		_, err := pool.Do(ctx, "tell and hang", func(pid []byte) []byte { hanging <- string(pid); return nil })
		ended <- err
	}()
	first := <-hanging
	require.NotEqual(t, first, strconv.Itoa(pidOf(t, pool)))
	cancel()
	require.ErrorIs(t, <-ended, context.Canceled)
}

func TestAnIdleChildEnds(t *testing.T) {
	limits := roomy
	limits.Idle = time.Millisecond
	pool := testJob.Pool(limits)
	first := pidOf(t, pool)
	awaitExit(t, first)
	require.NotEqual(t, first, pidOf(t, pool))
}

func TestABusyChildEndsWithItsParent(t *testing.T) {
	const asParent = "CHILD_TEST_AS_PARENT"
	if os.Getenv(asParent) != "" {
		_, err := testJob.Pool(roomy).Do(t.Context(), "tell and hang", func(pid []byte) []byte { fmt.Printf("%s\n", pid); return nil })
		t.Fatal(err)
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	parent.Env = append(os.Environ(), asParent+"=1")
	out, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	var pid int
	_, err = fmt.Fscanln(bufio.NewReader(out), &pid)
	require.NoError(t, err)
	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	awaitExit(t, pid)
}
