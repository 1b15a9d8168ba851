package source

// Asks returns whose approval the wave waits for, or nil if it waits for none.
func (w Wave) Asks() *Approvers {
	if !w.Approval {
		return nil
	}
	return &w.Approvers
}
