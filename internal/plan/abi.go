package plan

import (
	"fmt"
	"os"
	"strconv"

	"github.com/sandboxd/sandboxd/fsrules"
)

// abiCapVariable lets testers try an older kernel's Landlock on a newer one.
const abiCapVariable = "SANDBOXD_LANDLOCK_ABI"

// LandlockABI returns the ABI to use. capped is a warning if that is less than
// the kernel offers.
func LandlockABI() (abi int, capped string, err error) {
	abi, err = fsrules.ABI()
	text := os.Getenv(abiCapVariable)
	if err != nil || text == "" {
		return abi, "", err
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 {
		return 0, "", fmt.Errorf("%s=%q leaves no Landlock, and sandboxd does not run without it", abiCapVariable, text)
	}
	if limit >= abi {
		return abi, "", nil
	}
	return limit, fmt.Sprintf("%s caps Landlock at ABI %d, of the kernel's %d", abiCapVariable, limit, abi), nil
}
