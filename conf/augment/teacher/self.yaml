method: self
