package integration

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// The tests run at one of three depths:
//
//	-short                 shortTests, as one user, on the host as it is
//	by default             every test, as each user, in each setting once
//	SANDBOXD_TEST_SOAK=1   every pairing of user and setting, and the long soaks

// shortTests try each kind of enforcement, quickly, and with no program but the
// probe, sh and the basic utilities.
var shortTests = []string{
	// Files and programs
	"TestContainFiles",
	"TestContainLeavesOwnThingsUsable",
	"TestContainReadOnlyInsideWritable",
	"TestContainHiddenFiles",
	"TestContainOtherProgramsTmpEntries",
	"TestContainHarnessSettings",
	"TestContainRefusedPrograms",
	"TestFilesDenialsAreRecordedAndTheirFixesWork",
	// Processes and system calls
	"TestContainProcesses",
	"TestContainKernelSurface",
	"TestContainSupervisorAndGuardian",
	"TestContainKilledSupervisor",
	// The network
	"TestContainNetwork",
	"TestContainLookups",
	"TestContainNamedServicesOnly",
	"TestGatewayJudgesRequestsAndFillsInACredential",
	"TestMCPClientCallsOnlyAllowedTools",
	"TestWebSocketTextNeedsARule",
	// Limits
	"TestLimitTimeoutEndsTheWholeTree",
	"TestLimitCPUTimeCountsTheWholeTree",
	"TestLimitCPUShareSlowsButDoesNotKill",
	"TestLimitMemory",
	"TestLimitMemoryCountsSharedMemoryFiles",
	"TestLimitPids",
	"TestLimitOutputDropsTheRest",
	"TestLimitFileSize",
	// Named tools, rules and approvals
	"TestCallKeepsPathsUnderTheirRoots",
	"TestRulesJudgeEveryProgram",
	"TestApprovalsAreUsedOnce",
	// Runs, records and the server
	"TestRunExitStatus",
	"TestRunScrubsTheEnvironment",
	"TestRecordsHaveTheirFields",
	"TestRecordsOnViolationKill",
	"TestServeGivesTheResultOfRun",
	// Undo
	"TestUndoRandomChanges",
	"TestUndoNamesConflictsAndChangesNothing",
	"TestUndoStoreIsOutOfReach",
	// Sessions
	"TestSessionKeepsFilesDirectoryAndVariables",
	"TestSessionTellsOfBackgroundViolations",
	"TestSessionDiesWithItsSupervisor",

	"TestShortTestsExist",
}

func soaking() bool { return os.Getenv("SANDBOXD_TEST_SOAK") != "" }

// byDepth picks how much of something to do. Emulation is too slow for more than the least.
func byDepth(short, usual, soak int) int {
	switch {
	case testing.Short() || settingInVM():
		return short
	case soaking():
		return soak
	}
	return usual
}

// chooseTests gives our own defaults to the flags that the tester left out.
func chooseTests() error {
	flag.Parse()
	// Many tests wait more than they compute.
	defaults := map[string]string{"test.parallel": fmt.Sprint(2 * runtime.GOMAXPROCS(0))}
	if testing.Short() {
		defaults["test.run"] = "^(" + strings.Join(shortTests, "|") + ")$"
	}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}

// A test that was renamed would otherwise drop out of -short unnoticed.
func TestShortTestsExist(t *testing.T) {
	b := newBox(t, os.Geteuid())
	files, err := filepath.Glob("*_test.go")
	b.must(err)
	var source strings.Builder
	for _, file := range files {
		source.WriteString(b.read(file))
	}
	for _, name := range shortTests {
		if !strings.Contains(source.String(), "\nfunc "+name+"(") {
			t.Errorf("shortTests names %s, which does not exist", name)
		}
	}
}
